"""A local lab that is a copy of a captured cluster."""
