"""The same events and results, rendered for a terminal, as JSON and as JUnit."""
