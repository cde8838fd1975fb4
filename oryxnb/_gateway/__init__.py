"""Model requests, seen at the HTTP client: their approval, price, record and replay."""
