"""A frame and its metrics, to estimates and paired differences."""
