"""Audits of a scheduler: quota, fairness, exit cost, and comparison of versions."""
