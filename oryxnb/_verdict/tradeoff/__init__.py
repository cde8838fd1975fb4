"""The trade-off between a metric and its cost."""
