"""What a change would do to a captured cluster, found by making it in a copy."""
