"""What every other part shares: errors, column names, run information, the project root and display."""
