"""NVIDIA's GPU Operator: the driver, the container toolkit and the device plugin of real nodes."""
