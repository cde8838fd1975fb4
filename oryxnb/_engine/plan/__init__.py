"""What is due: a sweep's keys, the records that it has, its bill and its frame."""
