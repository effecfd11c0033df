"""The upgrade to the fractions of Run:ai v3.0, by the vendor's steps."""
