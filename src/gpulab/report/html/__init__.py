"""One page that stands alone: a handout, or a CI artefact. It has no script and fetches nothing."""
