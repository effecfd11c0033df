"""A thin layer on the kubernetes client: plain dictionaries in, plain dictionaries out."""
