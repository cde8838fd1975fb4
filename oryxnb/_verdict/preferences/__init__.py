"""What a pairwise judge's answers show."""
