"""Reviewing outputs: failures, confusion matrices, the viewer and the report."""
