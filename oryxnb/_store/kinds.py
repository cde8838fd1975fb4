"""The table of record kinds, which drives the inventory, pruning, export, import and repair.

A new kind of record is one more row here. docs/formats.md lists the keys and bodies.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from oryxnb._store import keys, validation
from oryxnb._store.batches import STAGES
from oryxnb._store.records import Record
from oryxnb._store.requests import part_key
from oryxnb._store.work import AnalysisRecord, ScoreRecord

Body = dict[str, Any]
# What the second segment of a record's key identifies. A pair judge owns its records as an arm does.
# "code" is an arm, a judge or an evaluator, and "shared" records last as long as another record needs them.
Owner = Literal["arm", "sweep", "code", "shared"]

_ID = r"[0-9a-f]{22}"
_NAME = r"[\w.~-]+"


def _never(imported: Body, local: Body) -> bool:
    return False


def _is_later_reset(imported: Body, local: Body) -> bool:
    return bool(imported.get("before", "") > local.get("before", ""))


def _marks_old_work(imported: Body, local: Body) -> bool:
    return bool(imported.get("older_than") and not local.get("older_than"))


def _is_other_code(imported: Body, local: Body) -> bool:
    return imported["by"] not in (local["by"], local.get("was"))


def _reaches_further(imported: Body, local: Body) -> bool:
    return bool(local["reach"] == "nothing" != imported["reach"])


def _is_later_stage(imported: Body, local: Body) -> bool:
    return STAGES.index(imported["stage"]) > STAGES.index(local["stage"])


def _answers_line(imported: Body, local: Body) -> bool:
    return "line" in local and all("status" not in entry for entry in local["requests"]) and imported != local


def _part_keys(record: Record) -> Iterable[str]:
    return map(part_key, record.body["parts"])


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One kind of record.

    Attributes:
        name: The first segment of the kind's keys.
        rest: A pattern for the remaining segments.
        check: Raises an exception for an invalid body. None for a kind that is only a cache, which is rebuilt when it
            is missing, and so is neither exported nor repaired.
        noun: The name under which these records are counted for users, if they are.
        text: What these records may contain that could be private.
        needs: Returns the keys of the shared records that a record needs.
        follows: For a shared record, returns the key of the record without which it is useless.
        replaces: Whether an imported body replaces the local body with the same key.
        clashes: Whether an imported body and the local one conflict, so that the file cannot be imported.
    """

    name: str
    owner: Owner
    rest: str
    check: Callable[[Record], object] | None
    noun: str | None = None
    text: str | None = None
    needs: Callable[[Record], Iterable[str]] | None = None
    follows: Callable[[Record], str] | None = None
    replaces: Callable[[Body, Body], bool] = _never
    clashes: Callable[[Body, Body], bool] = _never

    def matches_key(self, key: str) -> bool:
        return re.fullmatch(f"{self.name}/{self.rest}", key, re.ASCII) is not None


_ALL = (
    Kind(
        name=keys.CALL,
        owner="arm",
        rest=rf"{_NAME}/\w+\.\d+\.\d+/{_ID}",
        check=validation.call,
        noun="call",
        text="outputs",
    ),
    Kind(
        name=keys.SCORE,
        owner="arm",
        rest=rf"{_NAME}/{_NAME}/{_ID}/[\w.~-]*(\+(tools|requests|unknown))?/{_ID}",
        check=validation.work(ScoreRecord),
        noun="score",
        text="evaluators' reasons",
    ),
    Kind(
        name=keys.PAIR,
        owner="arm",
        rest=rf"{_NAME}/{_NAME}/{_NAME}/{_ID}",
        check=validation.work(ScoreRecord),
        noun="judgement",
        text="evaluators' reasons",
    ),
    Kind(name=keys.ANALYSIS, owner="arm", rest=r"[\w./~-]+", check=validation.work(AnalysisRecord)),
    Kind(
        name=keys.SPANS,
        owner="arm",
        rest=f"{_NAME}/{_ID}",
        check=validation.has_fields(spans=list[Body]),
        text="prompts",
    ),
    Kind(
        name=keys.REQUEST,
        owner="arm",
        rest=f"{_NAME}/{_NAME}/{_ID}",
        check=validation.request,
        text="prompts",
        needs=_part_keys,
        replaces=_answers_line,
    ),
    Kind(name=keys.BATCH, owner="sweep", rest=f"{_NAME}/{_ID}", check=validation.batch, replaces=_is_later_stage),
    Kind(name=keys.LINES, owner="sweep", rest=f"{_NAME}/{_ID}", check=validation.lines),
    Kind(
        name=keys.HELD,
        owner="shared",
        rest=_NAME,
        check=validation.lines,
        follows=lambda record: str(record.body["lines"][-1]),
    ),
    Kind(name=keys.PART, owner="shared", rest=_NAME, check=validation.has_fields(text=str), text="prompts"),
    Kind(
        name=keys.REPLAY,
        owner="arm",
        rest=f"{_NAME}/{_NAME}",
        check=validation.has_fields(
            before=str | None, name=str | None, was=str | None, until=str | None, watched=dict[str, str] | None
        ),
        replaces=_is_later_reset,
    ),
    Kind(
        name=keys.SEEN,
        owner="shared",
        rest=f"{_NAME}/{_NAME}",
        check=validation.has_fields(score=str),
        follows=lambda record: str(record.body["score"]),
    ),
    Kind(name=keys.RETIRED, owner="arm", rest=f"{_NAME}/{_ID}", check=validation.has_fields(ids=list[str])),
    Kind(name=keys.OWNER, owner="arm", rest=f"{_NAME}/{_NAME}", check=validation.has_fields(sweep=str, arm=str)),
    Kind(
        name=keys.CLAIM,
        owner="code",
        rest=f"{_NAME}/",
        check=validation.has_fields(by=str, older_than=str | None, was=str | None, changes=dict[str, str] | None),
        replaces=_marks_old_work,
        clashes=_is_other_code,
    ),
    Kind(
        name=keys.REACH,
        owner="code",
        rest=f"{_NAME}/",
        check=validation.has_fields(version=int, reach=str),
        replaces=_reaches_further,
    ),
    Kind(name=keys.CHECK, owner="arm", rest=f"{_NAME}/{_ID}", check=validation.check_outcome, text="prompts"),
    Kind(name=keys.FACT, owner="sweep", rest=f"{_NAME}/{_NAME}", check=validation.fact),
    Kind(name=keys.NOTE, owner="sweep", rest=f"{_NAME}/(returns/)?{_NAME}", check=validation.note),
    Kind(name=keys.RUN, owner="sweep", rest=f"{_NAME}/{_NAME}", check=validation.run, noun="run"),
    Kind(
        name=keys.ROWS,
        owner="sweep",
        rest=f"{_NAME}/{_NAME}",
        check=validation.rows,
        text="cases",
        needs=lambda record: (part_key(digest) for _, digest in record.body.get("parts", ())),
    ),
    Kind(
        name=keys.CASES,
        owner="sweep",
        rest=f"{_NAME}/{_NAME}",
        check=validation.has_fields(version=int, inputs=list[str], held_out=bool),
    ),
    Kind(name=keys.INDEX, owner="sweep", rest=f"{_NAME}/{_NAME}", check=None),
)
KINDS = {kind.name: kind for kind in _ALL}


def kind_of(key: str) -> Kind | None:
    """Return a key's kind, or None for a kind that a later release added."""
    return KINDS.get(key.partition("/")[0])


def count_by_noun(stored_keys: Iterable[str]) -> dict[str, int]:
    """Count the keys of each kind that is reported to users, by the kind's noun."""
    counts = {kind.noun: 0 for kind in _ALL if kind.noun}
    for key in stored_keys:
        if (kind := kind_of(key)) and kind.noun:
            counts[kind.noun] += 1
    return counts
