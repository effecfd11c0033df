"""The description of one lab, and what it remembers between commands."""
