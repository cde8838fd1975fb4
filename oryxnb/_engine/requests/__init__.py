"""Model requests, seen at the HTTP client: what they said, what they cost, and their replay."""

from oryxnb._gateway.providers import protocols as protocols
from oryxnb._gateway.providers import streams as streams
