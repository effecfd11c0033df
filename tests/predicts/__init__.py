"""The proof that `gpulab plan` predicts what a change does. See `python -m predicts --help`."""
