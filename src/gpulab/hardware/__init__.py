"""Nodes and GPUs: the shape of a lab, its resources, and what pods ask of them."""
