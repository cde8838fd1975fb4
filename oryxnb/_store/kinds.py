"""The table of record kinds, from which the inventory, pruning, export, import and repair all work.

A new kind of record is one more row here. docs/store-files.md lists the keys and bodies.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from oryxnb._store import keys, shapes
from oryxnb._store.records import Record
from oryxnb._store.work import AnalysisRecord, ScoreRecord

Body = dict[str, Any]
# Whose key is the second segment of a record's key. A judge of pairs owns its records as an arm does.
# "code" is an arm, a judge or an evaluator, and "shared" records last as long as any other needs them.
Owner = Literal["arm", "sweep", "code", "shared"]

_ID = r"[0-9a-f]{22}"
_NAME = r"[\w.~-]+"


def _never(theirs: Body, ours: Body) -> bool:
    return False


def _later_reset(theirs: Body, ours: Body) -> bool:
    return bool(theirs.get("before", "") > ours.get("before", ""))


def _marks_old_work(theirs: Body, ours: Body) -> bool:
    return bool(theirs.get("older_than") and not ours.get("older_than"))


def _other_code(theirs: Body, ours: Body) -> bool:
    return theirs["by"] not in (ours["by"], ours.get("was"))


def _reaches_further(theirs: Body, ours: Body) -> bool:
    return bool(ours["reach"] == "nothing" != theirs["reach"])


def _parts(record: Record) -> Iterable[str]:
    return (f"{keys.PART}/{digest}" for digest in record.body["parts"])


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One kind of record.

    Attributes:
        name: The first segment of its keys, and `rest` a pattern for the others.
        check: Raises an exception for a body that this kind cannot have. None for a kind that is only a shortcut,
            which is built again when it is missing, and so is neither exported nor repaired.
        noun: What users call one, if they count them.
        text: What it may hold that could be private.
        needs: The keys of the shared records that one needs.
        follows: The key of the record that a shared one is of no use without.
        replaces: Whether an imported body takes the place of the one that the store has under its key.
        clashes: Whether the two disagree so that the file cannot be imported.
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

    def fits(self, key: str) -> bool:
        return re.fullmatch(f"{self.name}/{self.rest}", key, re.ASCII) is not None


_ALL = (
    Kind(
        name=keys.CALL,
        owner="arm",
        rest=rf"{_NAME}/\w+\.\d+\.\d+/{_ID}",
        check=shapes.call,
        noun="call",
        text="outputs",
    ),
    Kind(
        name=keys.SCORE,
        owner="arm",
        rest=rf"{_NAME}/{_NAME}/{_ID}/[\w.~-]*(\+tools)?/{_ID}",
        check=shapes.work(ScoreRecord),
        noun="score",
        text="evaluators' reasons",
    ),
    Kind(
        name=keys.PAIR,
        owner="arm",
        rest=rf"{_NAME}/{_NAME}/{_NAME}/{_ID}",
        check=shapes.work(ScoreRecord),
        noun="judgement",
        text="evaluators' reasons",
    ),
    Kind(name=keys.ANALYSIS, owner="arm", rest=r"[\w./~-]+", check=shapes.work(AnalysisRecord)),
    Kind(name=keys.SPANS, owner="arm", rest=f"{_NAME}/{_ID}", check=shapes.having(spans=list[Body]), text="prompts"),
    Kind(
        name=keys.REQUEST,
        owner="arm",
        rest=f"{_NAME}/{_NAME}/{_ID}",
        check=shapes.having(version=int, requests=list[Body], parts=list[str]),
        text="prompts",
        needs=_parts,
    ),
    Kind(name=keys.PART, owner="shared", rest=_NAME, check=shapes.having(text=str), text="prompts"),
    Kind(
        name=keys.REPLAY,
        owner="arm",
        rest=f"{_NAME}/{_NAME}",
        check=shapes.having(
            before=str | None, name=str | None, was=str | None, until=str | None, watched=dict[str, str] | None
        ),
        replaces=_later_reset,
    ),
    Kind(
        name=keys.SEEN,
        owner="shared",
        rest=f"{_NAME}/{_NAME}",
        check=shapes.having(score=str),
        follows=lambda record: str(record.body["score"]),
    ),
    Kind(name=keys.RETIRED, owner="arm", rest=f"{_NAME}/{_ID}", check=shapes.having(ids=list[str])),
    Kind(name=keys.OWNER, owner="arm", rest=f"{_NAME}/{_NAME}", check=shapes.having(sweep=str, arm=str)),
    Kind(
        name=keys.CLAIM,
        owner="code",
        rest=f"{_NAME}/",
        check=shapes.having(by=str, older_than=str | None, was=str | None, changes=dict[str, str] | None),
        replaces=_marks_old_work,
        clashes=_other_code,
    ),
    Kind(
        name=keys.REACH,
        owner="code",
        rest=f"{_NAME}/",
        check=shapes.having(version=int, reach=str),
        replaces=_reaches_further,
    ),
    Kind(
        name=keys.CHECK,
        owner="arm",
        rest=f"{_NAME}/{_ID}",
        check=shapes.finding,
        text="prompts",
    ),
    Kind(name=keys.FACT, owner="sweep", rest=f"{_NAME}/{_NAME}", check=shapes.fact),
    Kind(name=keys.NOTE, owner="sweep", rest=f"{_NAME}/(returns/)?{_NAME}", check=shapes.note),
    Kind(name=keys.RUN, owner="sweep", rest=f"{_NAME}/{_NAME}", check=shapes.run, noun="run"),
    Kind(name=keys.ROWS, owner="sweep", rest=f"{_NAME}/{_NAME}", check=shapes.rows, text="cases"),
    Kind(name=keys.INDEX, owner="sweep", rest=f"{_NAME}/{_NAME}", check=None),
)
KINDS = {kind.name: kind for kind in _ALL}


def kind_of(key: str) -> Kind | None:
    """None for a kind that a later release added."""
    return KINDS.get(key.partition("/")[0])


def owned_by(*owners: Owner) -> list[Kind]:
    return [kind for kind in _ALL if kind.owner in owners]


def counted(stored_keys: Iterable[str]) -> dict[str, int]:
    """How many there are of each kind that users count, by its noun."""
    counts = {kind.noun: 0 for kind in _ALL if kind.noun}
    for key in stored_keys:
        if (kind := kind_of(key)) and kind.noun:
            counts[kind.noun] += 1
    return counts
