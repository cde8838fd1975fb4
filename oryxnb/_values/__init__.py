"""A case's values as HTML: text, pictures, chat messages, transcripts and diffs."""
