"""What a scenario's author touches: its definition, the Lab API, expectations, the loader."""
