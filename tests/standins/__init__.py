"""A registry on loopback, with stand-ins for upstream's published images and charts."""
