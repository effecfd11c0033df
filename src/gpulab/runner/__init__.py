"""Running one scenario in a lab: the session, watches, writes, journal and clean-up."""
