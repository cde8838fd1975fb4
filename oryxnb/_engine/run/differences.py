"""Describes how work that was run again differs from its record."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from oryxnb._core import credentials
from oryxnb._core.codec import decode
from oryxnb._core.redaction import redact, redact_known
from oryxnb._engine.capture.attempt import Attempt
from oryxnb._gateway.exchange import PROPERTY_ORDER, Exchange
from oryxnb._gateway.usage import SUMMED_METRICS
from oryxnb._store.records import to_json
from oryxnb._store.requests import Request
from oryxnb._store.work import AnalysisRecord, CallRecord, ScoreRecord, WorkRecord

_CHARS_BEFORE, _CHARS_AFTER = 30, 60
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def _normalize_json(stored: str) -> str:
    """Remove what varies between runs from JSON text: the order of sets, and the ids and timestamps of messages."""

    def normalize(obj: dict[str, Any]) -> dict[str, Any]:
        if obj.get("$") in ("set", "frozenset"):
            return obj | {"v": sorted(obj["v"], key=repr)}
        if not (obj.keys() & {"content", "parts"} and obj.keys() & {"role", "type", "kind", "part_kind"}):
            return obj
        ids = [name for name, value in obj.items() if re.search(r"(^|_)id$", name) and _UUID.search(str(value))]
        return {name: value for name, value in obj.items() if name not in (*ids, "timestamp", "created_at")}

    return redact_known(json.dumps(json.loads(stored, object_hook=normalize)))


def describe_answer_change(record: WorkRecord, attempt: Attempt, results: Any) -> str:
    """Describe how an attempt's answer differs from a record's, or return "" if it does not.

    Args:
        results: The attempt's results in the form of a score record.
    """
    if attempt.failure and attempt.failure.message != record.error:
        return f"it raises {attempt.failure.message}"
    if attempt.failure or record.error:
        return "" if attempt.failure else f"it returns, where it raised {record.error}"
    parts: dict[str, tuple[Any, Any]] = {}
    if isinstance(record, CallRecord):
        parts = {"output": (record.output, attempt.value), "attributes": (record.attributes or {}, attempt.attributes)}
        # If a library's cache answered every request, the attempt has no usage details to compare.
        if attempt.requests:
            old_metrics = {name: value for name, value in record.metrics.items() if name not in SUMMED_METRICS}
            new_metrics = {name: value for name, value in attempt.metrics.items() if name not in SUMMED_METRICS}
            parts["metrics"] = (old_metrics, new_metrics)
    elif isinstance(record, ScoreRecord):
        parts = {"score": (record.results, results)}
    elif isinstance(record, AnalysisRecord):
        parts = {"analysis": (record.analyses, decode(attempt.value or []))}
    for name, values in parts.items():
        old, new = map(to_json, values)
        if old == new:
            continue
        old, new = _normalize_json(old), _normalize_json(new)
        if old != new:
            verb = "differ" if name in ("attributes", "metrics") else "differs"
            return f"its {name} {verb}: {_quote_difference(old, new)}"
    return ""


def unused_requests(recorded: Sequence[Request], attempt: Attempt) -> list[Request]:
    """Return the recorded requests that the attempt did not make."""
    replayed = Counter((request.started, request.seal) for request in attempt.requests if request.replayed)
    unused = []
    for request in recorded:
        replayed[request.started, request.seal] -= 1
        if replayed[request.started, request.seal] < 0:
            unused.append(request)
    return unused


def describe_request_change(
    recorded: Sequence[Request], unused: Sequence[Request], new: Exchange, ignore: Collection[str]
) -> str:
    """Describe how a new request differs from the most similar of the `unused` recorded requests."""
    if not new.fingerprint:
        return new.unfit
    if not unused:
        return f"it sends a further request, to {new.model or new.host}"
    new_body = {name: credentials.redact_request(text, new.credentials) for name, text in new.body.items()}

    def similarity(request: Request) -> int:
        return sum(_common_prefix_length(new_body.get(name, ""), text) for name, text in request.body.items())

    old = max(unused, key=similarity)
    label = f"request {recorded.index(old) + 1}"
    if (old.host, old.path) != (new.host, new.path):
        return f"{label} goes to {new.host}{new.path}, and went to {old.host}{old.path}"
    for name in {**old.body, **new_body}:
        if old.body.get(name) != new_body.get(name):
            return f"{label} differs in {name}: {_quote_difference(old.body.get(name, ''), new_body.get(name, ''))}"
    old_settings, new_settings = old.settings or new.settings or {}, new.settings or {}
    for name in {**old_settings, **new_settings}:
        if old_settings.get(name) != new_settings.get(name) and name not in ignore:
            if name == PROPERTY_ORDER:
                return f"{label} differs in the order of a schema's properties"
            return f"{label} differs in {name}, which ignore={[name]!r} would leave out"
    return f"{label} has another time-out or header, or its recorded reply cannot be served"


def _common_prefix_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _quote_difference(old: str, new: str) -> str:
    """Quote two JSON texts around their first difference."""
    # Show non-ASCII characters as they are, not as escapes.
    old, new = (redact(json.dumps(json.loads(text), ensure_ascii=False)) if text else "" for text in (old, new))
    position = _common_prefix_length(old, new)

    def excerpt(text: str) -> str:
        start, end = max(0, position - _CHARS_BEFORE), position + _CHARS_AFTER
        prefix = "…" if start > 0 else ""
        suffix = "…" if end < len(text) else ""
        return prefix + text[start:end] + suffix or "nothing"

    return f"was {excerpt(old)}, is now {excerpt(new)}"
