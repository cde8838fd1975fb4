"""The store's keys. They are part of its format: changing one would re-bill what users have stored.

Everything that belongs to an arm sits under `<kind>/<arm key>/`, so one range scan reads it.
"""

import time
from hashlib import blake2b
from random import Random

from oryxnb._core.digest import digest as digest

CALL, SCORE, SPANS, RETIRED, ANALYSIS, OWNER = "call", "score", "spans", "retired", "analysis", "owner"
REQUEST, REPLAY = "request", "replay"
# What many requests have in common, such as a system prompt. It is stored once for the whole store.
PART = "part"
# A score's pointer is under its evaluator's key, and a pair's judgement under its judge's.
SEEN, PAIR = "seen", "pair"
NOTE, RUN, ROWS, INDEX = "note", "run", "rows", "index"
# Which version of some code a key stands for.
CLAIM = "claim"
# What an evaluator was seen to reach when it ran.
REACH = "reach"
# What a check found of an arm's stored work, and what runs have shown about a sweep.
CHECK, FACT = "check", "fact"

# In the context of a score that a noise probe asked for, before the number of its round.
PROBE_MARK = "~"

# Not the shared generator, which users seed; nor the system's, which costs a thread switch.
_random = Random()


def new_id() -> str:
    """A record's last segment: unique, and sorting by time, so that nothing is ever overwritten."""
    return f"{time.time_ns():016x}{_random.getrandbits(24):06x}"


def time_of(record_id: str) -> float:
    """When an id was made, in seconds since 1970."""
    return int(record_id[:16], 16) / 1e9


def text_digest(*texts: str) -> str:
    """A key segment for some texts that hold no NUL, such as JSON and other digests."""
    return blake2b("\0".join(texts).encode(), digest_size=12).hexdigest()


def inputs_part(inputs: str) -> str:
    """As much of the digest of a case's inputs as goes into a key."""
    return inputs[:24]


def slot(inputs: str, occurrence: int, rep: int) -> str:
    """One call of an arm: the inputs' digest, which of the cases with those inputs, and the repeat."""
    return f"{inputs[:24]}.{occurrence}.{rep}"


def slot_of(call_key: str) -> tuple[str, int, int]:
    """The three parts of the slot in a call's key or prefix."""
    inputs, occurrence, rep = call_key.split("/")[2].split(".")
    return inputs, int(occurrence), int(rep)


def call(arm: str, slot: str) -> str:
    """The prefix of every record of one call."""
    return f"{CALL}/{arm}/{slot}/"


def score(arm: str, scorer: str, call_id: str, context: str) -> str:
    """The prefix of every record of one evaluator on one output. `context` digests what else it reads."""
    return f"{SCORE}/{arm}/{scorer}/{call_id}/{context}/"


def pair(judge: str, inputs: str, first: str, second: str) -> str:
    """The prefix of every record of one judge on two outputs, by their digests, in this order."""
    return f"{PAIR}/{judge}/{inputs}/{text_digest(inputs, first, second)}/"


def note(sweep: str, kind: str, name: str) -> str:
    """Where a sweep's last run of one "arm" or "scorer" is remembered, or its "arm prompt" or "scorer prompt"."""
    return under(NOTE, digest(sweep), digest(kind, name))


def under(kind: str, owner: str, name: str = "") -> str:
    """A key, or with no name a prefix, of any other kind."""
    return f"{kind}/{owner}/{name}"
