"""Handles outputs in which an API key was redacted. An evaluator gets the original output, or gives no score."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from oryxnb._core import credentials
from oryxnb._core.redaction import HIDDEN, holds_key, revealed
from oryxnb._store.work import CallRecord

NOT_SCORED = (
    f"Not scored: the stored output has {HIDDEN} in place of a key that is not at hand. "
    "Set that key again, or call the target again with run(reset=True)."
)


def _is_redacted(call: CallRecord) -> bool:
    return HIDDEN in str(call.output) or bool(call.attributes and HIDDEN in str(call.attributes))


def unredacted_values(call: CallRecord, reads: Collection[str], literals: Any) -> tuple[Any, Any] | None:
    """Return a call's unredacted output and attributes, still encoded, or None if they cannot be restored.

    Args:
        reads: The context fields that the evaluator reads.
        literals: The plain data in the arm's code, which may include the redacted credential.
    """
    if not _is_redacted(call) or not ("output" in reads or "attributes" in reads):
        return call.output, call.attributes
    stored = json.dumps([call.output, call.attributes])
    for search_literals in (False, True):
        with suppress(LookupError):
            candidates = credentials.candidates(literals) if search_literals else ()
            output, attributes = json.loads(revealed(stored, call.hidden, candidates))
            return output, attributes
    return None


def notes(calls: Iterable[CallRecord | None]) -> Iterator[str]:
    """Yield a result's notes about its redacted outputs."""
    redacted = [call for call in calls if call and _is_redacted(call)]
    if with_keys := sum(holds_key(call.hidden) for call in redacted):
        yield (
            f"An API key is stored and shown as {HIDDEN} in {with_keys:,} of the outputs. "
            "Evaluators are given the true output while that key is set, and otherwise give no score."
        )
    if untagged := sum(not call.hidden for call in redacted):
        yield (
            f"An earlier version of oryxnb stored {untagged:,} of the outputs with {HIDDEN} in them. It put that in "
            "place of keys and passwords before scoring, so those scores may be wrong. "
            "run(reset=True) makes them again."
        )
