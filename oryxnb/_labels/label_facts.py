"""Counts and diagnostics from a label file, which the verdict reports beside the corrected estimates."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from oryxnb._core.errors import SetupError
from oryxnb._labels.correction.alignment import AnyAlignment
from oryxnb._labels.label_file import Item, Label
from oryxnb._labels.line_log import Entries
from oryxnb._labels.questions import Question
from oryxnb._labels.votes import Vote
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings


@dataclass(frozen=True, kw_only=True)
class JudgeHistory:
    """Compares a judge that was edited after labelling with its earlier version.

    Attributes:
        before: The alignment of the earlier judge.
        now: The alignment of the current judge, on the same labels.
        previous: True if `before` is the judge of an earlier run, just before the current one. False if it is the
            judge that the labels recorded.
        fresh: The alignment of the current judge on random labels given since the edit, which it cannot have been
            tuned against.
    """

    before: AnyAlignment
    now: AnyAlignment
    previous: bool
    fresh: AnyAlignment


@dataclass(frozen=True, kw_only=True)
class LabelFacts:
    """A summary of one criterion's label file for this result. Counts are of items: distinct outputs or pairs.

    Attributes:
        title: The label of the metric, or the name of the preference.
        chosen: Items that were labelled only outside the random sample.
        revised: Sampled items whose label was changed outside the blind queue.
        skipped: Items that came up in the queue and were skipped.
        queue_gaps: Unlabelled items that come before a labelled one in the queue.
        other_scale: Items labelled only on another scale, such as grades from 1 to 10 for a scale of 1 to 5.
        tied: The case name of each item on which the annotators are evenly split.
        unreadable: The numbers of the lines that could not be read.
        annotators: The agreement of each pair of annotators who labelled the same items.
    """

    title: str
    chosen: int
    revised: int
    skipped: int
    queue_gaps: int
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
    """Return the facts of each criterion that has labels."""
    return data.label_facts if isinstance(data, LabelledData) else []


def _annotator_agreement(question: Question, votes: dict[Item, Vote]) -> tuple[tuple[str, str, AnyAlignment], ...]:
    answers: dict[str, dict[Item, float]] = {}
    for item, vote in votes.items():
        for annotator, (_, value) in vote.latest.items():
            answers.setdefault(annotator, {})[item] = value
    return tuple(
        (first, second, alignment)
        for first, second in combinations(sorted(answers), 2)
        if (alignment := question.alignment(answers[second], answers[first])).n
    )


def _previous_judge_answers(question: Question, items: list[Item]) -> dict[Item, float]:
    """Return the previous judge's answers on these items, from the sweep's history."""
    settings = question.data.settings
    fingerprints = {judge.name: judge.fingerprint for judge in question.judges}
    if settings.past_runs and (run := settings.past_runs.last_with_other_judge(fingerprints, settings.facts.run_id)):
        with suppress(SetupError):  # That run had no such column.
            past_question = question.for_run(run)
            return {item: answer for item in items if not math.isnan(answer := past_question.judge_answer(item))}
    return {}


def _recorded_judge_answers(outdated: list[Label]) -> dict[Item, float]:
    """Return the answers that these labels recorded for the most recent of their judges."""
    labels = sorted((label for label in outdated if label.judged is not None), key=lambda label: label.id)
    return {label.item: float(label.judged or 0) for label in labels if label.judge == labels[-1].judge}


def _judge_history(question: Question, votes: dict[Item, Vote]) -> JudgeHistory | None:
    """Compare the current judge with an earlier one. Return None unless some labels predate the current judge."""
    fingerprint = question.judge_fingerprint
    human = {item: vote.value for item, vote in votes.items() if not math.isnan(question.judge_answer(item))}
    outdated = [label for vote in votes.values() for label, _ in vote.history if label.judge not in (None, fingerprint)]
    if fingerprint is None or not any(label.item in human for label in outdated):
        return None
    previous = _previous_judge_answers(question, list(human))
    before = previous or _recorded_judge_answers(outdated)
    if not (judged_by_both := {item: value for item, value in human.items() if item in before}):
        return None
    # A judge that was reverted to an earlier rubric also matches labels from before the change, so ids decide.
    last_outdated_id = max(label.id for label in outdated)
    fresh = {
        item: value
        for item, value in human.items()
        if any(label.judge == fingerprint for label in votes[item].random_labels)
        and all(label.id > last_outdated_id for label, _ in votes[item].history)
    }
    return JudgeHistory(
        before=question.alignment(judged_by_both, before),
        now=question.alignment(judged_by_both),
        previous=bool(previous),
        fresh=question.alignment(fresh),
    )


def _count_queue_gaps(question: Question, completed: set[Item]) -> int:
    done = [unit.item in completed for unit in question.queue] if completed else []
    last_done = max((index for index, is_done in enumerate(done) if is_done), default=0)
    return done[:last_done].count(False)


def label_facts(question: Question, labels: Entries[Label]) -> LabelFacts:
    relevant = [label for label in labels.active if question.units_of(label.item)]
    votes = question.votes(relevant)
    completed = {label.item for label in question.queue_responses(relevant)}
    sampled = {item for item, vote in votes.items() if vote.random_labels}
    return LabelFacts(
        title=question.title,
        chosen=len(votes) - len(sampled),
        revised=sum(vote.revised for vote in votes.values()),
        skipped=len(completed - sampled),
        queue_gaps=_count_queue_gaps(question, completed),
        other_scale=len({label.item for label in relevant if not label.skipped} - votes.keys()),
        tied=tuple(question.case_of(question.units_of(item)[0]) for item, vote in votes.items() if vote.tied),
        unreadable=tuple(labels.unreadable),
        annotators=_annotator_agreement(question, votes),
        history=_judge_history(question, votes),
    )
