"""What a change would do to a captured cluster, tried on a copy of it."""
