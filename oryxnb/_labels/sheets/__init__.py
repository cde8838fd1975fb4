"""Labelling in a spreadsheet."""
