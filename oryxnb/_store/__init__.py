"""The on-disk store of calls, scores and runs."""
