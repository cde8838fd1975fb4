"""People's labels, and what they say of a judge."""
