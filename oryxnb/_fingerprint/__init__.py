"""Finds the code and data that an arm or evaluator depends on."""

from oryxnb._fingerprint.contexts import context_fields
from oryxnb._fingerprint.file_hashes import hash_files, hash_from
from oryxnb._fingerprint.fingerprints import Fingerprint, ValueHasher, fingerprint, redefined_name

__all__ = ["Fingerprint", "ValueHasher", "context_fields", "fingerprint", "hash_files", "hash_from", "redefined_name"]
