"""Labelling in a notebook."""
