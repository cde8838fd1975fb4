"""A reader for each format of case file."""
