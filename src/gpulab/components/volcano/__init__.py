"""Volcano: a pod scheduler with queues and gangs, and a Job of its own."""
