"""What every other part shares: errors, the codec, redaction, the project root and the background loop."""
