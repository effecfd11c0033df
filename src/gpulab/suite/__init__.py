"""Running scenarios, in turn or in several labs at once, and judging how each ended."""
