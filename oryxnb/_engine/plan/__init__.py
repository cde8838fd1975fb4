"""Computes what work is due, in which order, at what cost and why."""
