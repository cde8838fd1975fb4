"""Where people differ from the judge, or from each other."""

import math
from dataclasses import dataclass
from typing import Literal

from oryxnb._labels.label_file import Item
from oryxnb._labels.questions import Ask, Question
from oryxnb._labels.votes import Vote

Kind = Literal["tie", "people", "judge"]
_ORDER: tuple[Kind, ...] = ("tie", "people", "judge")


@dataclass(frozen=True)
class Said:
    """One person's answer in words, and what they wrote beside it. `settles` if it was given to end a disagreement."""

    annotator: str
    answer: str
    note: str = ""
    settles: bool = False


@dataclass(frozen=True, kw_only=True)
class Disagreement:
    """One output, or pair, on which not everyone agrees.

    Attributes:
        kind: A "tie" between people waits to be settled. Under "people" they differ, and have a majority or a mean.
            Under "judge" they agree, or have settled it, and the judge does not.
        rows: Every row of the frame that has the output, or one of the two.
        judge: Its answer in words, or None if it has none. A preference is told by the winning arm's name.
        choices: What it can be settled as: the value for `LabelBook.settle`, by its words.
    """

    kind: Kind
    case: str
    rows: tuple[int, ...]
    judge: str | None
    reason: str
    answers: tuple[Said, ...]
    choices: dict[str, float]
    ask: Ask


def _words(question: Question, ask: Ask, value: float) -> str:
    word = question.answers.word(value)
    if len(ask.rows) == 1 or word == "Tie":
        return word
    return f"{question.arms_of(ask)[word == 'Second']} is better"


def said_of(question: Question, ask: Ask, vote: Vote) -> tuple[Said, ...]:
    """Each person's latest answer with all of their notes, then the settlement if there is one."""
    found = []
    for annotator, (_, value) in vote.latest.items():
        notes = (x.note for x, _ in vote.given if x.annotator == annotator and x.note and x.source != "settled")
        found.append(Said(annotator, _words(question, ask, value), "\n".join(dict.fromkeys(notes))))
    if vote.settlement:
        label, value = vote.settlement
        found.append(Said(label.annotator, _words(question, ask, value), label.note, settles=True))
    return tuple(found)


def _disagreement(question: Question, item: Item, people: float, vote: Vote | None) -> Disagreement | None:
    asks, judged = question.asks(item), question.judged(item)
    kind: Kind
    if vote and vote.divided and not vote.settled:
        kind = "tie" if vote.tied else "people"
    elif asks and not math.isnan(judged) and not question.answers.agree(judged, people):
        kind = "judge"
    else:
        return None
    ask = asks[0]
    reason = question.reason(ask)
    if reason and len(ask.rows) > 1:
        reason = f"With {question.arms_of(ask)[0]} first: {reason}"
    return Disagreement(
        kind=kind,
        case=question.case_of(ask),
        rows=tuple(dict.fromkeys(row for each in asks for row in each.rows)),
        judge=None if math.isnan(judged) else _words(question, ask, judged),
        reason=reason,
        answers=said_of(question, ask, vote) if vote else (Said("people", _words(question, ask, people)),),
        choices={_words(question, ask, value): value for value in question.answers.choices.values()},
        ask=ask,
    )


def disagreements(question: Question) -> list[Disagreement]:
    """All of them, ties first."""
    votes = question.votes()
    people = question.carried() | {item: vote.value for item, vote in votes.items()}
    found = (_disagreement(question, item, value, votes.get(item)) for item, value in people.items())
    return sorted(filter(None, found), key=lambda each: (_ORDER.index(each.kind), each.rows))


def notes(question: Question) -> dict[int, tuple[Said, ...]]:
    """What people have said of each row, the notes on a skip included."""
    labels = question.log.read().standing
    found: dict[int, list[Said]] = {}

    def add(ask: Ask, said: tuple[Said, ...]) -> None:
        for row in ask.rows:
            found.setdefault(row, []).extend(said)

    for item, vote in question.votes(labels).items():
        for ask in question.asks(item):
            add(ask, said_of(question, ask, vote))
    for label in labels:
        for ask in question.asks(label.item) if label.skipped and label.note else ():
            add(ask, (Said(label.annotator, "Skipped", label.note),))
    return {row: tuple(dict.fromkeys(said)) for row, said in found.items()}
