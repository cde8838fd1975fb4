"""Diffs, selections of cases, and several results side by side."""
