"""The `kind` target: real kubelets in Docker, with fake GPUs."""
