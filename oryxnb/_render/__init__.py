"""Wording, markdown, static HTML and charts."""
