"""Intercept model requests at the HTTP client, to approve, price, record and replay them."""
