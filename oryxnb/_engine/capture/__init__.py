"""Captures the outcome of one call: its value or failure, its usage and its spans."""
