"""Model requests: how each provider's are read."""
