"""`gpulab check`: the faults of a cluster's queues."""
