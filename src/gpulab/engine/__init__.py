"""The scenario engine: the Lab API, discovery, the runner and the pytest plugin."""
