"""Shared basics: errors, the codec, redaction, the project root and the background loop."""
