"""The words of an edit, for the bill.

A bill is drawn up before the edited code has sent anything. So a run notes which of the code's texts it found in its
recorded requests, and the next bill pairs each one that has gone with the text that has taken its place.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rapidfuzz import fuzz, process

from oryxnb._core.redaction import redact_error
from oryxnb._core.steps import Edit
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway.transcripts import stored_steps
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.work import WorkRecord

FORMAT = 1
_LONGEST = 100_000
_MOST_TEXTS = 1_000
_SHORTEST = 8
# How alike two texts must be to be paired, out of 100: where only prompts have changed, and where other texts have too.
_ALIKE, _VERY_ALIKE = 50, 80
# What str.format, string.Template, % and Jinja fill in.
_PLACEHOLDER = re.compile(r"\{[\w .|!:]*\}|\$\{?\w+|%(?:\(\w+\))?[sd]|\{%[\w .|-]*%\}")


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _file_texts(root: Path, paths: Iterable[str]) -> dict[str, str]:
    texts = {}
    for path in paths:
        with suppress(OSError, ValueError):
            if (root / path).is_file() and (root / path).stat().st_size <= _LONGEST:
                texts[path] = (root / path).read_text("utf-8-sig")
    return texts


def _texts_of(identity: Identity, files: dict[str, str]) -> list[str]:
    texts = dict.fromkeys([*files.values(), *_texts_in(identity.code.literals)])
    return [text for text in texts if len(text) <= _LONGEST][:_MOST_TEXTS]


def _is_in(text: str, sent: str) -> bool:
    """Whether all of a text's words are in a stored request, and nothing in it could be a credential."""
    pieces = [_words(piece) for piece in _PLACEHOLDER.split(text)]
    is_sent = len("".join(pieces)) >= _SHORTEST and all(piece in sent for piece in pieces)
    return is_sent and redact_error(text) == text


def _digest(text: str) -> str:
    return keys.digest(text)[:8]


def _key(state: SweepState, kind: str, name: str) -> str:
    return keys.note(state.spec.name, f"{kind} prompt", name)


def _senders(state: SweepState) -> Iterator[tuple[str, Identity, Iterable[WorkRecord | None]]]:
    """For each arm and evaluator: the key of its note, its code, and its records."""
    for index, arm in enumerate(state.arms):
        yield _key(state, "arm", arm.name), arm.identity, (row.call for row in state.rows_of(index))
    for name, places in state.scores_by_name.items():
        row, place = places[0]
        identity = state.scorers[row.uses[place].scorer].identity
        yield _key(state, "scorer", name), identity, (row.scores[place] for row, place in places)
    for judge in state.pairs.judges:
        yield _key(state, "scorer", judge.name), judge.identity, state.pairs.used(judge)


def notes(state: SweepState, *, finished: bool) -> list[tuple[str, bytes]]:
    """The notes to store. A run that is not `finished` replaces none, as the bill's reasons are not from it either."""
    found = []
    with records.reading(state.spec.store) as reader:
        for key, identity, made in _senders(state):
            record = next((each for each in made if each and each.requests and each.error is None), None)
            before = records.read_one(reader, key)
            if record is None or (before and (not finished or before["request"] == record.transcript)):
                continue
            steps = stored_steps(reader, [("", record.transcript, record.requests)], text=True)
            sent = _words(" ".join(message.text for step in steps for message in step.messages))
            read = _file_texts(state.spec.root, record.files)
            files = {path: text for path, text in read.items() if _is_in(text, sent)}
            every = _texts_of(identity, files)
            texts = [text for text in every if _is_in(text, sent)]
            note = {"version": FORMAT, "request": record.transcript, "texts": texts, "files": list(files)}
            note["others"] = [_digest(text) for text in every if text not in texts]
            found.append(records.pack(key, note))
    return found


def edits(state: SweepState, reader: Reader, kind: str, name: str, identity: Identity) -> tuple[Edit, ...]:
    """How the texts that an "arm" or a "scorer" sent have been edited. One whose successor is in doubt is left out."""
    if not (note := records.read_one(reader, _key(state, kind, name))):
        return ()
    now, others = _texts_of(identity, _file_texts(state.spec.root, note["files"])), set(note["others"])
    gone = [text for text in note["texts"] if text not in now]
    new = [text for text in now if text not in note["texts"] and _digest(text) not in others]
    least = _ALIKE
    if not others.issubset(map(_digest, now)):  # A new text may stand for one that was never sent.
        least = _VERY_ALIKE
    elif len(gone) == len(new) == 1:
        least = 0
    found = []
    for before in gone:
        if best := process.extractOne(before, new, scorer=fuzz.ratio, score_cutoff=least):
            found.append(Edit(before, redact_error(new.pop(best[2]))))
    return tuple(found)
