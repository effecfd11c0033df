"""A replay's progress and results: for a terminal, as JSON and as a page."""
