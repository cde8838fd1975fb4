"""What is kept on disk: calls, scores, runs and labels."""
