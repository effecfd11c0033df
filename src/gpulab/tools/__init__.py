"""The cache of programs: conda-forge packages and Go builds, pinned and checksummed."""
