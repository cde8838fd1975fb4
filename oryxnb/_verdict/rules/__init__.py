"""The rules of a verdict."""
