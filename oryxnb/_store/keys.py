"""The store's keys. They are part of its format: changing one would re-bill what users have stored.

Everything that belongs to an arm sits under `<kind>/<arm key>/`, so one range scan reads it.
"""

import json
import time
from hashlib import blake2b
from random import Random

CALL, SCORE, SPANS, RETIRED, ANALYSIS, OWNER = ARM_KINDS = ("call", "score", "spans", "retired", "analysis", "owner")
NOTE, RUN, ROWS, INDEX = SWEEP_KINDS = ("note", "run", "rows", "index")


def digest(*parts: object) -> str:
    """A key segment for some JSON values."""
    return blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()


# Not the shared generator, which users seed; nor the system's, which costs a thread switch.
_random = Random()


def new_id() -> str:
    """A record's last segment: unique, and sorting by time, so that nothing is ever overwritten."""
    return f"{time.time_ns():016x}{_random.getrandbits(24):06x}"


def slot(inputs: str, occurrence: int, rep: int) -> str:
    """One call of an arm: the inputs' digest, which of the cases with those inputs, and the repeat."""
    return f"{inputs[:24]}.{occurrence}.{rep}"


def call(arm: str, slot: str) -> str:
    """The prefix of every record of one call."""
    return f"{CALL}/{arm}/{slot}/"


def score(arm: str, scorer: str, call_id: str, context: str) -> str:
    """The prefix of every record of one evaluator on one output. `context` digests what else it reads."""
    return f"{SCORE}/{arm}/{scorer}/{call_id}/{context}/"


def under(kind: str, owner: str, name: str = "") -> str:
    """A key, or with no name a prefix, of any other kind."""
    return f"{kind}/{owner}/{name}"
