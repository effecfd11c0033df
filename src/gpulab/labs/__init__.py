"""A lab as a whole: from its inventory to `up`, `status` and `down`."""
