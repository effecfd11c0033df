"""Saving a cluster's nodes, queues and workloads as a folder, and reading that back."""
