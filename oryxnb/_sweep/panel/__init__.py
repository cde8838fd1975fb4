"""A sweep's panel: the bill and its buttons, progress, and the result."""
