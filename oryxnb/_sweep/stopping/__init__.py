"""Ending a run early: `stop_early=True` and `race=True`."""
