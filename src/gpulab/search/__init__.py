"""Trying queues on the real scheduler: `gpulab check --guarantees` and `--search`."""
