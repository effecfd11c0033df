"""Writing a trace of a cluster's own jobs."""
