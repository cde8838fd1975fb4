"""Axes to named arms; prompt files, git refs and variants."""
