"""Grove: one object for all the roles of an inference service, scheduled as gangs."""
