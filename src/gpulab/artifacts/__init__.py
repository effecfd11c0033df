"""Where programs and charts come from: images, conda-forge and Go builds, in one cache."""
