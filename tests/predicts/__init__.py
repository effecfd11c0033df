"""Proofs of what gpulab predicts, on generated clusters. See `python -m predicts --help`."""
