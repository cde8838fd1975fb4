"""Checks that a record from elsewhere has the body that its readers count on. Each raises an exception if not.

The store's own records need none of this, since their checksums show that they are as they were written.
"""

import datetime as dt
from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from oryxnb._core.codec import decode
from oryxnb._store.check_records import CheckRecord
from oryxnb._store.records import Record
from oryxnb._store.runs import RunRecord, RunRows
from oryxnb._store.work import CallRecord, ScoreRecord, WorkRecord

Check = Callable[[Record], object]

_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _require(name: str, annotation: Any, value: Any) -> None:
    try:
        _adapter(annotation).validate_python(value, strict=True)
    except ValueError:
        raise ValueError(f"its {name!r} is missing or of the wrong type") from None


def _typed(instance: Any, body: dict[str, Any]) -> None:
    """Check each of a dataclass's fields that the body gave it."""
    for name, annotation in _hints(type(instance)).items():
        if name in body:
            _require(name, annotation, getattr(instance, name))


def having(**fields: Any) -> Check:
    """A check of these fields' types. One that may be None may be left out."""

    def check(record: Record) -> None:
        for name, annotation in fields.items():
            _require(name, annotation, record.body.get(name))

    return check


def work(kind: type[WorkRecord]) -> Check:
    def check(record: Record) -> None:
        body = dict(record.body)
        found = kind.of(record.key, body)
        _typed(found, body)
        _require("metrics", list[float | None], list(found.metrics.values()))
        for result in found.results if isinstance(found, ScoreRecord) else ():
            _require("results", tuple[str | None, bool | float | str | None, str | None], tuple(result))

    return check


_work_of_a_call = work(CallRecord)


def call(record: Record) -> None:
    _work_of_a_call(record)
    decode(record.body.get("output"))
    _require("attributes", dict[Any, Any] | None, decode(record.body.get("attributes")))


def finding(record: Record) -> None:
    _typed(CheckRecord.of(record.body), record.body)


_FACTS = {
    "open": having(version=int, since=str, finished_part=bool),
    "served": having(version=int, model=str, snapshots=list[str], at=str, mixed=bool),
    "watched": having(version=int, now=str, was=str),
}


def fact(record: Record) -> None:
    _FACTS.get(record.key.split("/")[2].partition(".")[0], having(version=int))(record)


_return = having(run_id=str, time=str)
_evaluator_note = having(manifest=dict[str, str], price=float | None, since=dict[str, str] | None)
_prompt_note = having(version=int, request=str, texts=list[str], files=list[str], others=list[str])
_arm_note = having(key=str, repeats=int, finished=bool)


def note(record: Record) -> None:
    if "/returns/" in record.key:
        _return(record)
        return
    if "texts" in record.body:
        _prompt_note(record)
        return
    _evaluator_note(record)
    if "repeats" in record.body:
        _arm_note(record)


def run(record: Record) -> None:
    found = RunRecord.of(record.body)
    _typed(found, record.body)
    _require("arms", dict[str, str], found.arm_keys)
    dt.datetime.fromisoformat(found.time)


def rows(record: Record) -> None:
    _typed(RunRows(**{name: record.body[name] for name in _hints(RunRows) if name in record.body}), record.body)
