"""Tracks which files a call read, and whether they have changed since."""
