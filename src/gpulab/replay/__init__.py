"""Replay a trace of jobs through the real schedulers, in virtual time."""
