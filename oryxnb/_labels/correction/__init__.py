"""A judge's agreement with people, and its figures as corrected by their labels."""
