"""Which files a call read, and whether they still hold what it saw."""
