"""What an upgrade keeps on disk: each workload's manifests, and its own progress."""
