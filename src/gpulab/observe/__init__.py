"""Pure functions: objects and events in, "running, or waiting because" out."""
