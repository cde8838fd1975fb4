"""Scorers that compare an output with the expected one, for retrieval and for extraction."""

from oryxnb.scorers._fields import fields
from oryxnb.scorers._retrieval import retrieval

__all__ = ["fields", "retrieval"]
