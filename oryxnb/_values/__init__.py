"""Renders a case's values as HTML: text, images, chat messages, transcripts and diffs."""
