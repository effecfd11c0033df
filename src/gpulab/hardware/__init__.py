"""Nodes and GPUs: the shape of a lab, and what pods ask of it."""
