"""Doing what is due: workers, retries, the spending cap and storing each answer."""
