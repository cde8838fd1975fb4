"""A judge's agreement with human labels, and its estimates corrected by those labels."""
