"""pyinfra facts and operations. Each reads, compares, and yields only the difference."""
