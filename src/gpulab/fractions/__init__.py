"""The move to CUDA-enforced GPU fractions in Run:ai v3.0."""
