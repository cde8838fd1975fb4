"""Statistics, tables and charts for pairwise preferences."""
