"""Runs the work that is due: workers, retries, the spending cap, and storing each result."""
