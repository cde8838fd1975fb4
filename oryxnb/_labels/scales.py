"""The kinds of answer that annotators give: pass or fail, a grade, or a choice between two outputs.

Each answer also has a numeric value, which the statistics use.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core import boolean_words
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._labels.correction.alignment import Alignment, AnyAlignment, GradeAlignment, read_pass_fail
from oryxnb._labels.label_file import Label
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._stats.agreement import AgreementCounts
from oryxnb._stats.intervals import Floats


class AnswerScale(ABC):
    """The possible answers to a question, and their conversions to and from numeric values.

    Attributes:
        choices: The value of each answer, by the word on its button.
        keys: The keyboard shortcuts for each of those words.
        miss: The size of a judge error that a small sample of labels cannot rule out, for `LinearFit.of`. None for
            pass or fail.
    """

    choices: dict[str, float]
    keys: dict[str, str]
    miss: float | None = None
    low, high = 0.0, 1.0

    @abstractmethod
    def from_label(self, label: Label) -> float | None:
        """Return a label's value, or None for a skip or an answer on another scale."""

    @abstractmethod
    def label_fields(self, value: float) -> dict[str, Any]:
        """Return the `Label` fields that store this value."""

    @abstractmethod
    def from_argument(self, answer: object) -> float:
        """Return the value of an answer passed to `Annotator.label`."""

    @abstractmethod
    def from_cell(self, text: str) -> float:
        """Return the value of the text in a spreadsheet cell."""

    @abstractmethod
    def alignment(self, judge: Floats, human: Floats) -> AnyAlignment:
        """Measure the agreement of two raters. Neither array has missing values."""

    def to_stored(self, judged: float) -> bool | float:
        """Convert the judge's answer to the type that a label stores."""
        return judged

    def format(self, value: float) -> str:
        return min(self.choices, key=lambda word: abs(self.choices[word] - value))

    def agree(self, first: float, second: float) -> bool:
        return _round_vote(first) == _round_vote(second)

    def combine(self, values: Sequence[float]) -> float:
        """Combine several annotators' answers: the majority's value, or 0.5 if they are evenly split."""
        return _round_vote(fmean(values))

    def is_tie(self, combined: float) -> bool:
        return combined == 0.5

    def _agreement_rate(self, judge: Floats, human: Floats) -> float:
        return fmean(map(self.agree, judge.tolist(), human.tolist())) if len(human) else math.nan


def _round_vote(value: float) -> float:
    """Round to 0 or 1, except that 0.5 stays a tie."""
    return 0.5 if math.isclose(value, 0.5) else float(value > 0.5)


class PassOrFail(AnswerScale):
    """Whether the metric's column should be true. If lower is better, the answers are Yes and No instead."""

    def __init__(self, higher_is_better: bool) -> None:
        self._true_passes = higher_is_better
        self.choices = {"Pass": 1.0, "Fail": 0.0} if higher_is_better else {"Yes": 1.0, "No": 0.0}
        self.keys = {word: word[0].lower() for word in self.choices}

    def from_label(self, label: Label) -> float | None:
        return None if label.passed is None else float(label.passed)

    def label_fields(self, value: float) -> dict[str, Any]:
        return {"passed": bool(value)}

    def from_argument(self, answer: object) -> float:
        if not isinstance(answer, bool | np.bool_):
            raise ArgumentError(
                f"A label is True or False, not {answer!r:.40}. To give none, use skip(). "
                "For grades, give the metric a scale, such as scale=(1, 5)."
            )
        return float(answer)

    def from_cell(self, text: str) -> float:
        word = text.strip().lower()
        verdict_words = boolean_words.VERDICTS | {"passed": True, "failed": False}
        if word in verdict_words and not self._true_passes:
            raise SetupError(
                f"{text!r} is ambiguous, since lower is better on this metric. "
                "Write yes where its column should be true, and no where it should be false."
            )
        words = verdict_words | boolean_words.PLAIN | boolean_words.LETTERS | boolean_words.DIGITS
        if word not in words:
            raise SetupError(f"{text!r:.40} is not a label. Write {' or '.join(self.choices).lower()}, or 1 or 0.")
        return float(words[word])

    def to_stored(self, judged: float) -> bool:
        return bool(judged)

    def format(self, value: float) -> str:
        return "Split" if value == 0.5 else super().format(value)

    def alignment(self, judge: Floats, human: Floats) -> Alignment:
        return Alignment.of(AgreementCounts.of(judge, human))


class Grades(AnswerScale):
    """A whole number on a scale."""

    miss: float

    def __init__(self, scale: tuple[int, int]) -> None:
        self._scale = scale
        self.low, self.high = scale
        self.miss = (self.high - self.low) / 2
        self.choices = {str(grade): float(grade) for grade in range(scale[0], scale[1] + 1)}
        self.keys = {word: word for word in self.choices if len(word) == 1}
        if "10" in self.choices and "0" not in self.choices:
            self.keys["10"] = "0"

    def from_label(self, label: Label) -> float | None:
        return None if label.grade is None or label.scale != self._scale else float(label.grade)

    def label_fields(self, value: float) -> dict[str, Any]:
        return {"grade": int(value), "scale": self._scale}

    @property
    def _description(self) -> str:
        return f"a whole number from {self.low} to {self.high}"

    def from_argument(self, answer: object) -> float:
        if isinstance(answer, bool) or not isinstance(answer, Real) or float(answer) not in self.choices.values():
            raise ArgumentError(f"A grade is {self._description}, not {answer!r:.40}. To give none, use skip().")
        return float(answer)

    def from_cell(self, text: str) -> float:
        try:
            return self.from_argument(float(text))
        except ValueError:
            raise SetupError(f"{text!r:.40} is not a grade. Write {self._description}.") from None

    def format(self, value: float) -> str:
        return f"{value:.3g}"

    def agree(self, first: float, second: float) -> bool:
        return abs(first - second) <= 0.5

    def combine(self, values: Sequence[float]) -> float:
        return fmean(values)

    def is_tie(self, combined: float) -> bool:
        return False

    def contains(self, values: Floats) -> bool:
        """Whether every value that is present lies on the scale."""
        return not ((values < self.low) | (values > self.high)).any()

    def alignment(self, judge: Floats, human: Floats) -> GradeAlignment:
        lean = float((judge - human).mean()) if len(human) else math.nan
        alignment = GradeAlignment.of(
            judge, human, miss=self.miss, agreed=self._agreement_rate(judge, human), lean=lean
        )
        if self.contains(judge):
            return alignment
        warning = (
            f"The judge's scores are not on the scale {self.low} to {self.high}, so there is no kappa, and the "
            "corrected mean is not held to a budget. Have the judge use that scale."
        )
        unknown: dict[str, Any] = dict.fromkeys(("kappa", "agreement", "lean"), math.nan)
        return dataclasses.replace(
            alignment, **unknown, kappa_interval=(math.nan, math.nan), warnings=(*alignment.warnings, warning)
        )


class PreferenceScale(AnswerScale):
    """Which of two outputs is better. 1 is the one shown first."""

    miss: float = 1.0

    def __init__(self) -> None:
        self.choices = {"First": 1.0, "Tie": 0.5, "Second": 0.0}
        self.keys = {"First": "ArrowLeft 1", "Tie": "t", "Second": "ArrowRight 2"}

    def from_label(self, label: Label) -> float | None:
        return None if label.choice is None else self.choices[label.choice.title()]

    def label_fields(self, value: float) -> dict[str, Any]:
        return {"choice": self.format(value).lower()}

    def from_argument(self, answer: object) -> float:
        if not isinstance(answer, str) or answer.title() not in self.choices:
            raise ArgumentError(
                f'A preference is "first", "second" or "tie", not {answer!r:.40}. To give none, use skip().'
            )
        return self.choices[answer.title()]

    def from_cell(self, text: str) -> float:
        if (word := text.strip().title()) not in self.choices:
            raise SetupError(f"{text!r:.40} is not a preference. Write first, second or tie.")
        return self.choices[word]

    def format(self, value: float) -> str:
        return super().format(_round_vote(value))

    def alignment(self, judge: Floats, human: Floats) -> GradeAlignment:
        return GradeAlignment.of(judge, human, miss=self.miss, agreed=self._agreement_rate(judge, human), lean=math.nan)


def answer_scale_for(metric: MetricSpec) -> AnswerScale:
    return Grades(metric.scale) if metric.scale else PassOrFail(metric.higher_is_better)


def human_labels(df: pd.DataFrame, metric: MetricSpec) -> Floats:
    """Return the human label on each row of a frame, or NaN where there is none."""
    name = metric.criterion
    if name not in df:
        return np.full(len(df), np.nan)
    if not metric.scale:
        return read_pass_fail(df, name, "Labels")
    grades = cells.to_floats(df[name], f"The column {name!r}")
    if not Grades(metric.scale).contains(grades):
        raise SetupError(f"The column {name!r} must hold grades from {metric.scale[0]} to {metric.scale[1]}.")
    return grades
