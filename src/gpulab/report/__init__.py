"""The same events and results, rendered for a terminal, as JSON, as JUnit and as HTML."""
