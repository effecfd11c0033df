"""The `kind` target: real kubelets in Docker, with made-up GPUs."""
