"""Questions to put to a scheduler before trusting it."""
