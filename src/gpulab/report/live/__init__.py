"""A page that shows a lab as it changes."""
