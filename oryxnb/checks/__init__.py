"""Deterministic checks of one output."""
