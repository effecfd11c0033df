"""Docker and kind for a machine that has no engine and reaches no image registry."""
