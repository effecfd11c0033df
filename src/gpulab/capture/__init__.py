"""Capture a cluster, copy it, and plan a change to the copy."""
