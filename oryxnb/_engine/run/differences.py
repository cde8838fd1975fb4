"""How work that was run again differs from its record, in words."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from oryxnb._core import credentials
from oryxnb._core.codec import decode
from oryxnb._core.redaction import redact, redact_known
from oryxnb._engine.capture.attempt import Attempt
from oryxnb._gateway.exchange import ORDER, Exchange
from oryxnb._gateway.usage import SUMMED
from oryxnb._store.records import to_json
from oryxnb._store.requests import Request
from oryxnb._store.work import AnalysisRecord, CallRecord, ScoreRecord, WorkRecord

_BEFORE, _AFTER = 30, 60
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def _comparable(stored: str) -> str:
    """JSON without what differs from one run to the next: a set's order, and a message's own id and time."""

    def steady(holder: dict[str, Any]) -> dict[str, Any]:
        if holder.get("$") in ("set", "frozenset"):
            return holder | {"v": sorted(holder["v"], key=repr)}
        if not (holder.keys() & {"content", "parts"} and holder.keys() & {"role", "type", "kind", "part_kind"}):
            return holder
        ids = [name for name, value in holder.items() if re.search(r"(^|_)id$", name) and _UUID.search(str(value))]
        return {name: value for name, value in holder.items() if name not in (*ids, "timestamp", "created_at")}

    return redact_known(json.dumps(json.loads(stored, object_hook=steady)))


def in_answer(record: WorkRecord, attempt: Attempt, results: Any) -> str:
    """`results` are those that the attempt would have as a score. Empty if there is no difference."""
    if attempt.failure and attempt.failure.message != record.error:
        return f"it raises {attempt.failure.message}"
    if attempt.failure or record.error:
        return "" if attempt.failure else f"it returns, where it raised {record.error}"
    parts: dict[str, tuple[Any, Any]] = {}
    if isinstance(record, CallRecord):
        own = [{k: v for k, v in metrics.items() if k not in SUMMED} for metrics in (record.metrics, attempt.metrics)]
        parts = {"output": (record.output, attempt.value), "attributes": (record.attributes or {}, attempt.attributes)}
        # A library's cache may have spared it every request, and with them the details of their usage.
        parts |= {"metrics": (own[0], own[1])} if attempt.requests else {}
    elif isinstance(record, ScoreRecord):
        parts = {"score": (record.results, results)}
    elif isinstance(record, AnalysisRecord):
        parts = {"analysis": (record.analyses, decode(attempt.value or []))}
    for name, values in parts.items():
        was, now = map(to_json, values)
        if was != now and (was := _comparable(was)) != (now := _comparable(now)):
            return f"its {name} differ{'s' * (name[-1] != 's')}: {_quoted(was, now)}"
    return ""


def unused(recorded: Sequence[Request], attempt: Attempt) -> list[Request]:
    """The recorded requests that the attempt did not make."""
    served, left = Counter((each.started, each.seal) for each in attempt.requests if each.replayed), []
    for request in recorded:
        served[request.started, request.seal] -= 1
        left += [request] * (served[request.started, request.seal] < 0)
    return left


def in_request(recorded: Sequence[Request], left: Sequence[Request], new: Exchange, ignore: Collection[str]) -> str:
    """How a new request differs from the likest of those that are `left`."""
    if not (left and new.fingerprint):
        return new.unfit if not new.fingerprint else f"it sends a further request, to {new.model or new.host}"
    texts = {name: credentials.blanked(text, new.credentials) for name, text in new.body.items()}
    old = max(left, key=lambda each: sum(_fork(texts.get(n, ""), t) for n, t in each.body.items()))
    which = f"request {recorded.index(old) + 1}"
    if (old.host, old.path) != (new.host, new.path):
        return f"{which} goes to {new.host}{new.path}, and went to {old.host}{old.path}"
    for name in {**old.body, **texts}:
        if old.body.get(name) != texts.get(name):
            return f"{which} differs in {name}: {_quoted(old.body.get(name, ''), texts.get(name, ''))}"
    was, now = old.settings or new.settings or {}, new.settings or {}
    for name in {**was, **now}:
        if was.get(name) != now.get(name) and name not in ignore:
            part = (
                "the order of a schema's properties"
                if name == ORDER
                else f"{name}, which ignore={[name]!r} would leave out"
            )
            return f"{which} differs in {part}"
    return f"{which} has another time-out or header, or its recorded reply cannot be served"


def _fork(one: str, other: str) -> int:
    """The length of what two texts begin with alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _quoted(was: str, now: str) -> str:
    """Two JSON texts around the first place where they part."""
    # Accents and other scripts are read as they are, not as escapes.
    was, now = (redact(json.dumps(json.loads(text), ensure_ascii=False)) if text else "" for text in (was, now))
    fork = _fork(was, now)

    def around(text: str) -> str:
        start, end = max(0, fork - _BEFORE), fork + _AFTER
        return "…" * (start > 0) + text[start:end] + "…" * (end < len(text)) or "nothing"

    return f"was {around(was)}, is now {around(now)}"
