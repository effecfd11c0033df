"""The `existing` target: a cluster that is someone else's."""
