"""The stored state of a sweep: its keys, the records that are current, and its frame."""
