"""What a label file says beyond the figures that it fills."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from oryxnb._core.errors import SetupError
from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.label_file import Item, Labels
from oryxnb._labels.questions import Question
from oryxnb._labels.votes import Vote
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings


@dataclass(frozen=True, kw_only=True)
class JudgeHistory:
    """How a judge that was edited after labelling compares.

    Attributes:
        before: An earlier judge, and `now` today's, on the same labels.
        previous: Whether `before` is the judge just before this one. If not, the labels were given under it.
        fresh: Today's judge on the random labels given since the edit, which it cannot have been tuned against.
    """

    before: AnyAlignment
    now: AnyAlignment
    previous: bool
    fresh: AnyAlignment


@dataclass(frozen=True, kw_only=True)
class LabelFacts:
    """What one criterion's label file says of this result. Counts are of distinct outputs, or pairs of them.

    Attributes:
        title: The label of the metric, or the name of the preference.
        chosen: Those whose only labels were given outside the random sample.
        revised: Those in the sample whose label was changed outside the blind queue.
        skipped: Those that came up in the queue and got no answer.
        passed_over: Unlabelled ones that come before a labelled one in the queue.
        other_scale: Those with labels of another kind, such as grades from 1 to 10 for a scale of 1 to 5.
        tied: The case of each one on which people are evenly split.
        unreadable: Line numbers.
        annotators: The agreement of each two people who labelled the same outputs.
    """

    title: str
    chosen: int
    revised: int
    skipped: int
    passed_over: int
    other_scale: int
    tied: tuple[str, ...]
    unreadable: tuple[int, ...]
    annotators: tuple[tuple[str, str, AnyAlignment], ...]
    history: JudgeHistory | None


class LabelledData(ResultData):
    """A result that has been joined to its label files."""

    def __init__(self, df: pd.DataFrame, settings: Settings, label_facts: list[LabelFacts]) -> None:
        super().__init__(df, settings)
        self.label_facts = label_facts


def label_facts_of(data: ResultData) -> list[LabelFacts]:
    """The facts of each criterion that has labels."""
    return data.label_facts if isinstance(data, LabelledData) else []


def _between_annotators(question: Question, votes: dict[Item, Vote]) -> tuple[tuple[str, str, AnyAlignment], ...]:
    said: dict[str, dict[Item, float]] = {}
    for item, vote in votes.items():
        for annotator, (_, value) in vote.latest.items():
            said.setdefault(annotator, {})[item] = value
    found = ((one, other, question.against(said[other], said[one])) for one, other in combinations(sorted(said), 2))
    return tuple(each for each in found if each[2].n)


def _previous_judge(question: Question, items: list[Item]) -> dict[Item, float]:
    """What the judge before this one said of these items, from the sweep's history."""
    settings = question.data.settings
    fingerprints = {judge.name: judge.fingerprint for judge in question.judges}
    if settings.past_runs and (run := settings.past_runs.judged_otherwise(fingerprints, settings.facts.run_id)):
        with suppress(SetupError):  # That run had no such column.
            then = question.asked_of(run)
            return {item: said for item in items if not math.isnan(said := then.judged(item))}
    return {}


def _judge_at_labelling(question: Question, votes: dict[Item, Vote]) -> dict[Item, float]:
    """What the latest judge but this one that labels were given under said, as those labels record it."""
    labels = sorted((label for vote in votes.values() for label, _ in vote.given), key=lambda label: label.id)
    older = [label for label in labels if label.judge not in (None, question.judge) and label.judged is not None]
    return {label.item: float(label.judged or 0) for label in older if label.judge == older[-1].judge}


def _history(question: Question, votes: dict[Item, Vote]) -> JudgeHistory | None:
    """None unless some labels are older than the judge."""
    people = {item: vote.value for item, vote in votes.items() if not math.isnan(question.judged(item))}
    older = {item for item in people if any(x.judge not in (None, question.judge) for x, _ in votes[item].given)}
    if question.judge is None or not older:
        return None
    previous = _previous_judge(question, list(people))
    before = previous or _judge_at_labelling(question, votes)
    if not (both := {item: value for item, value in people.items() if item in before}):
        return None
    # A judge that is back to an earlier rubric has labels from before the change too.
    change = max(x.id for vote in votes.values() for x, _ in vote.given if x.judge not in (None, question.judge))
    fresh = {
        item: value
        for item, value in people.items()
        if item not in older
        and any(x.judge == question.judge for x in votes[item].random)
        and all(x.id > change for x, _ in votes[item].given)
    }
    return JudgeHistory(
        before=question.against(both, before),
        now=question.against(both),
        previous=bool(previous),
        fresh=question.against(fresh),
    )


def _passed_over(question: Question, seen: set[Item]) -> int:
    done = [ask.item in seen for ask in question.queue] if seen else []
    reached = max((place for place, is_done in enumerate(done) if is_done), default=0)
    return done[:reached].count(False)


def label_facts(question: Question, labels: Labels) -> LabelFacts:
    here = [label for label in labels.standing if question.asks(label.item)]
    votes, seen = question.votes(here), {label.item for label in question.dealt_with(here)}
    sampled = {item for item, vote in votes.items() if vote.random}
    return LabelFacts(
        title=question.title,
        chosen=len(votes) - len(sampled),
        revised=sum(vote.revised for vote in votes.values()),
        skipped=len(seen - sampled),
        passed_over=_passed_over(question, seen),
        other_scale=len({label.item for label in here if not label.skipped} - votes.keys()),
        tied=tuple(question.case_of(question.asks(item)[0]) for item, vote in votes.items() if vote.tied),
        unreadable=tuple(labels.unreadable),
        annotators=_between_annotators(question, votes),
        history=_history(question, votes),
    )
