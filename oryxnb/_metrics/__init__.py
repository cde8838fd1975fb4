"""Metrics: from a frame to estimates and paired differences."""
