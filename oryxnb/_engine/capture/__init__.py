"""What one call did: its value or failure, usage and spans."""
