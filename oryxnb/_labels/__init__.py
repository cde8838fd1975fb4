"""People's labels and tags, and what they say of a judge."""
