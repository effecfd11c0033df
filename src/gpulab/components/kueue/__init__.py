"""Kueue: quota and admission in front of a pod scheduler."""
