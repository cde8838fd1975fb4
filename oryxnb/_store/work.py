"""The records of work that was done: a call, a score, an analysis. Each is encoded and decoded here alone.

A field that has its default is left out of the stored body, and a new field needs one, so that every record
that was ever written can be read. Records have slots, since there may be millions, and so cannot use `super()`.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from itertools import compress
from operator import attrgetter
from typing import Any, Self

from oryxnb._core import column_names, redaction
from oryxnb._store import records
from oryxnb._store.migrations import v26_12_29
from oryxnb._store.records import ID_LENGTH

# An error with no `raised` says whose fault it was only in its text: an executor's, or any of oryxnb 26.12.25.
_PROVIDERS = re.compile(
    r"^\w*(Timeout|Connect|RateLimit|Authentication|PermissionDenied|Unavailable|InternalServer|Overloaded|Protocol)"
    r"|(status_code|Error code): (40[1-38]|429|5\d\d)|^The executor failed|different event loop"
)


class _Nothing(dict[str, Any]):
    """The empty default that all records share. A dataclass takes a default only if it can be hashed."""

    __hash__ = object.__hash__  # type: ignore[assignment]


_NOTHING: Mapping[str, Any] = _Nothing()


@cache
def _stored_fields(kind: type) -> tuple[tuple[str, ...], Callable[[Any], tuple[Any, ...]]]:
    """The fields of a body, and what reads them all from a record."""
    names = tuple(each.name for each in fields(kind) if each.name != "key")
    return names, attrgetter(*names)


@dataclass(kw_only=True, slots=True, eq=False)
class WorkRecord:
    """What is kept of any piece of work, whether it gave an answer or raised.

    Attributes:
        duration: Seconds in the user's code, in the last attempt. `retried` has those of each attempt before it.
        error: The exception as text, and `frames` the user's part of its traceback.
        raised: The names of that exception's class and of its bases.
        providers: Whether it was the provider's fault: a rate limit, an outage, a time-out or a refused key.
        metrics: Tokens, cost, and whatever else the code recorded.
        requests: How many model requests it made, and `transcript` the key of their record.
        models: The input tokens, output tokens and cost of those requests, by model.
        truncated: Whether a reply ended at its token limit.
        refused: Whether a model declined to answer, or a provider's filter stopped a request or its reply.
        blank_reply: Whether it failed after a reply that had nothing in it.
        unread: How it sent model requests that could not be recorded, if it did.
        served: The snapshots that answered, by the host and name of each model.
        replayed: How many of its requests were replayed. `saved` is their dollars, or None with no reply on offer.
        libraries: A digest of the versions of the allow-listed libraries that it ran on.
        files: The digest of each file that it may have used, and a mark for all else that it was seen to use.
        held: More of those. Only old records have this.
    """

    key: str
    duration: float = 0.0
    retried: Sequence[float] = ()
    error: str | None = None
    frames: str = ""
    raised: Sequence[str] = ()
    providers: bool = False
    metrics: Mapping[str, Any] = _NOTHING
    requests: int = 0
    transcript: str = ""
    models: Mapping[str, Any] = _NOTHING
    truncated: bool = False
    refused: bool = False
    blank_reply: bool = False
    unread: Sequence[str] = ()
    served: Mapping[str, Sequence[str]] = _NOTHING
    replayed: int = 0
    saved: float | None = None
    libraries: str = ""
    files: Mapping[str, str] = _NOTHING
    held: Mapping[str, str] = _NOTHING

    @property
    def id(self) -> str:
        return self.key[-ID_LENGTH:]

    @property
    def prefix(self) -> str:
        """What this record's key has in common with every other attempt at the same work."""
        return self.key[:-ID_LENGTH]

    @property
    def cost(self) -> float | None:
        return self.metrics.get(column_names.COST)

    @property
    def own_error(self) -> bool:
        """Whether it ended in an error that says something of the code or the model, and not of the provider."""
        if self.error is None or self.providers:
            return False
        return bool(self.raised) or not _PROVIDERS.search(self.error)

    def is_wrong_answer(self, names: Collection[str]) -> bool:
        """Whether it ended in its own error of one of these classes, or in any after a reply that was no answer."""
        no_answer = self.refused or self.blank_reply or self.truncated
        if not (self.error and (names or no_answer) and self.own_error):
            return False
        return no_answer or any(name in names for name in self.raised or [self.error.partition(":")[0]])

    def packed(self) -> tuple[str, bytes]:
        """The key and value to store."""
        return records.pack(self.key, self._body())

    def _body(self) -> dict[str, Any]:
        kind: type = type(self)
        names, read = _stored_fields(kind)
        body = {name: getattr(self, name) for name in compress(names, read(self))}
        return body if self.saved is None else body | {"saved": self.saved}

    @classmethod
    def of(cls, key: str, body: dict[str, Any]) -> Self:
        """The record with this stored body. Fields that a later release has added are passed over."""
        if "as" in body:
            body["named"] = body.pop("as")
        try:
            return cls(key=key, **body)
        except TypeError:  # Another release wrote it.
            body = v26_12_29.upgraded_work(body)
            known = {each.name for each in fields(cls)} - {"key"}
            return cls(key=key, **{name: value for name, value in body.items() if name in known})

    @classmethod
    def unpack(cls, rows: Iterable[tuple[str, Any]], damaged: Callable[[str], object] = str) -> list[Self]:
        """The sound records among the rows. `damaged` is told the key of each other one."""
        found = [cls.of(key, body) for key, body in records.bodies(rows, damaged)]
        # An error may have been stored under a narrower rule, or before its key was known.
        failed = [record for record in found if record.error]
        errors = redaction.redact_errors(record.error for record in failed)
        frames = redaction.redact_errors(record.frames for record in failed)
        for record, error, frame in zip(failed, errors, frames, strict=True):
            record.error, record.frames = error, frame
        return found


@dataclass(kw_only=True, slots=True, eq=False)
class CallRecord(WorkRecord):
    """One call of a target.

    Attributes:
        output: What it returned, and `attributes` what it set, in the tagged JSON of `codec`.
        total: Seconds from being due to being done, with retries and waiting.
        traced: Whether its spans are stored, under a key of their own.
        case: The name of the case that it was made for, which tells cases with equal inputs apart.
        earlier_errors: How many records of this call before it ended in their `own_error`.
        given: Whether the output was made elsewhere, so that nothing is known of its making.
        tools: The name, arguments and result of each tool that it called.
        hidden: A tag for each `[hidden]` in the output and attributes, by which evaluators get the true text.
        timeout: The sweep's `timeout` when it was made.
        untimed: Whether replies were replayed at once, so that `duration` is only an estimate.
        cached: The name of a cache of the app's that may have served it a model's reply.
    """

    output: Any = None
    total: float = 0.0
    attributes: Any = None
    traced: bool = False
    case: str | None = None
    earlier_errors: int = 0
    given: bool = False
    tools: Sequence[dict[str, Any]] = ()
    hidden: Sequence[str] = ()
    timeout: float | None = None
    untimed: bool = False
    cached: str = ""

    def _body(self) -> dict[str, Any]:
        body = WorkRecord._body(self)
        if self.error is None:
            body["output"] = self.output  # 0, "" and [] are answers like any other.
        return body

    def packed(self) -> tuple[str, bytes]:
        item = WorkRecord.packed(self)
        if not self.hidden and redaction.HIDDEN.encode() in item[1]:
            self.hidden = redaction.hidden_in(json.dumps([self.output, self.attributes]))
            return WorkRecord.packed(self)
        return item


@dataclass(kw_only=True, slots=True, eq=False)
class ScoreRecord(WorkRecord):
    """One evaluator on one output.

    Attributes:
        results: A name (None for the evaluator's own), value and reason each. None at all is no verdict.
        named: What a built-in evaluator was called then, since it starts its results' names with that.
        unmeasured: Why it gave no verdict, where it lacked something that it reads.
        same_as: The key of the score that this is a copy of, since the evaluator would have seen the same things.
    """

    results: Sequence[Sequence[Any]] = ()
    named: str | None = None
    unmeasured: str | None = None
    same_as: str | None = None

    def _body(self) -> dict[str, Any]:
        body = WorkRecord._body(self)
        if self.named:
            body["as"] = body.pop("named")
        return body


@dataclass(kw_only=True, slots=True, eq=False)
class AnalysisRecord(WorkRecord):
    """One report evaluator on all of an arm's rows."""

    analyses: Sequence[dict[str, Any]] = ()
