"""What the store has for a sweep: its keys, the records that are current, and its frame."""
