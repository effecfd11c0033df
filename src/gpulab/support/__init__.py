"""Small things that every part uses: errors, paths, processes, timeouts and text."""
