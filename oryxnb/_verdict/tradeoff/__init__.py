"""A metric against what it costs."""
