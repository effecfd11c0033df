"""Exercises: a student repairs a broken cluster, and the real scheduler judges."""
