"""Model requests, seen at the HTTP client: what they said, what they cost, and their replay."""
