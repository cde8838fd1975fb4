"""A sweep's past runs."""
