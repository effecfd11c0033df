"""One run in a lab: its session, watches, writes, journal and clean-up."""
