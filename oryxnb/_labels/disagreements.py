"""Finds the items on which annotators disagree with the judge or with each other."""

import math
from dataclasses import dataclass
from typing import Literal

from oryxnb._labels.label_file import Item
from oryxnb._labels.questions import LabelUnit, Question
from oryxnb._labels.votes import Vote

Kind = Literal["tie", "people", "judge"]
_ORDER: tuple[Kind, ...] = ("tie", "people", "judge")


@dataclass(frozen=True)
class AnnotatorAnswer:
    """One annotator's answer as text, with their note. `settles` is true if it resolves a disagreement."""

    annotator: str
    answer: str
    note: str = ""
    settles: bool = False


@dataclass(frozen=True, kw_only=True)
class Disagreement:
    """An output or pair on which not everyone agrees.

    Attributes:
        kind: "tie" if the annotators are evenly split and the item needs settling. "people" if they differ but have a
            majority or a mean. "judge" if they agree, or have settled it, and the judge differs.
        rows: Every row of the frame that has the output, or either output of the pair.
        judge: The judge's answer as text, or None if it has none. A preference names the winning arm.
        choices: The values that `LabelBook.settle` accepts, by their text.
    """

    kind: Kind
    case: str
    rows: tuple[int, ...]
    judge: str | None
    reason: str
    answers: tuple[AnnotatorAnswer, ...]
    choices: dict[str, float]
    unit: LabelUnit


def _format_answer(question: Question, unit: LabelUnit, value: float) -> str:
    word = question.answers.format(value)
    if len(unit.rows) == 1 or word == "Tie":
        return word
    first, second = question.arms_of(unit)
    return f"{second if word == 'Second' else first} is better"


def _annotator_answers(question: Question, unit: LabelUnit, vote: Vote) -> tuple[AnnotatorAnswer, ...]:
    """Return each annotator's latest answer with all of their notes, then the settlement if there is one."""
    with_notes = [label for label, _ in vote.history if label.note and label.source != "settled"]
    answers = []
    for annotator, (_, value) in vote.latest.items():
        notes = dict.fromkeys(label.note for label in with_notes if label.annotator == annotator)
        answers.append(AnnotatorAnswer(annotator, _format_answer(question, unit, value), "\n".join(notes)))
    if vote.settlement:
        label, value = vote.settlement
        answers.append(
            AnnotatorAnswer(label.annotator, _format_answer(question, unit, value), label.note, settles=True)
        )
    return tuple(answers)


def _disagreement(question: Question, item: Item, human: float, vote: Vote | None) -> Disagreement | None:
    units, judged = question.units_of(item), question.judge_answer(item)
    kind: Kind
    if vote and vote.divided and not vote.settled:
        kind = "tie" if vote.tied else "people"
    elif units and not math.isnan(judged) and not question.answers.agree(judged, human):
        kind = "judge"
    else:
        return None
    unit = units[0]
    reason = question.judge_reason(unit)
    if reason and len(unit.rows) > 1:
        reason = f"With {question.arms_of(unit)[0]} first: {reason}"
    if vote:
        answers = _annotator_answers(question, unit, vote)
    else:
        answers = (AnnotatorAnswer("people", _format_answer(question, unit, human)),)
    return Disagreement(
        kind=kind,
        case=question.case_of(unit),
        rows=tuple(dict.fromkeys(row for occurrence in units for row in occurrence.rows)),
        judge=None if math.isnan(judged) else _format_answer(question, unit, judged),
        reason=reason,
        answers=answers,
        choices={_format_answer(question, unit, value): value for value in question.answers.choices.values()},
        unit=unit,
    )


def disagreements(question: Question) -> list[Disagreement]:
    """Return all disagreements on a question, ties first."""
    votes = question.votes()
    human = question.labels_in_result() | {item: vote.value for item, vote in votes.items()}
    candidates = (_disagreement(question, item, value, votes.get(item)) for item, value in human.items())
    return sorted(
        filter(None, candidates), key=lambda disagreement: (_ORDER.index(disagreement.kind), disagreement.rows)
    )


def notes(question: Question) -> dict[int, tuple[AnnotatorAnswer, ...]]:
    """Return the annotators' answers and notes for each row, including the notes on skips."""
    labels = question.log.read().active
    by_row: dict[int, list[AnnotatorAnswer]] = {}

    def add(unit: LabelUnit, answers: tuple[AnnotatorAnswer, ...]) -> None:
        for row in unit.rows:
            by_row.setdefault(row, []).extend(answers)

    for item, vote in question.votes(labels).items():
        for unit in question.units_of(item):
            add(unit, _annotator_answers(question, unit, vote))
    for label in labels:
        if label.skipped and label.note:
            for unit in question.units_of(label.item):
                add(unit, (AnnotatorAnswer(label.annotator, "Skipped", label.note),))
    return {row: tuple(dict.fromkeys(answers)) for row, answers in by_row.items()}
