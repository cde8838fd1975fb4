"""What the label files say of a result, beyond the columns that they fill."""

from dataclasses import dataclass

import pandas as pd

from oryxnb._labels.correction.alignment import AnyAlignment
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
