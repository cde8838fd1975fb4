"""The kinds of answer that people give: pass or fail, a grade, or a choice between two outputs.

Each answer is also a number, which is what the figures use.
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
from oryxnb._labels.correction.alignment import Alignment, AnyAlignment, GradeAlignment, verdicts
from oryxnb._labels.label_file import Label
from oryxnb._metrics import cells
from oryxnb._metrics.definition import MetricSpec
from oryxnb._stats.agreement import AgreementCounts
from oryxnb._stats.intervals import Floats


class AnswerScale(ABC):
    """What a person can say.

    Attributes:
        choices: The number for each answer, by the word on its button.
        keys: The keys for each of those words.
        miss: The size of an error that a few labels cannot rule out, for `LinearFit.of`. None for a pass or fail.
    """

    choices: dict[str, float]
    keys: dict[str, str]
    miss: float | None = None
    low, high = 0.0, 1.0

    @abstractmethod
    def read(self, label: Label) -> float | None:
        """A label's number. None for a skip, or an answer of another kind."""

    @abstractmethod
    def fields(self, value: float) -> dict[str, Any]:
        """What a label holds for this number."""

    @abstractmethod
    def given(self, answer: object) -> float:
        """The number for what a program passes to `Annotator.label`."""

    @abstractmethod
    def typed(self, text: str) -> float:
        """The number for a cell of a spreadsheet."""

    @abstractmethod
    def alignment(self, judge: Floats, people: Floats) -> AnyAlignment:
        """How two raters agree. Each has an answer for every place."""

    def recorded(self, judged: float) -> bool | float:
        """The judge's answer, as a label holds it."""
        return judged

    def word(self, value: float) -> str:
        return min(self.choices, key=lambda word: abs(self.choices[word] - value))

    def agree(self, one: float, other: float) -> bool:
        return _side(one) == _side(other)

    def together(self, values: Sequence[float]) -> float:
        """Several people's answers as one: the majority's, or half way if they are evenly split."""
        return _side(fmean(values))

    def evenly_split(self, together: float) -> bool:
        return together == 0.5

    def _agreed(self, judge: Floats, people: Floats) -> float:
        return fmean(map(self.agree, judge.tolist(), people.tolist())) if len(people) else math.nan


def _side(value: float) -> float:
    return 0.5 if math.isclose(value, 0.5) else float(value > 0.5)


class PassOrFail(AnswerScale):
    """Whether the metric's column should be true. Where lower is better, true is no pass."""

    def __init__(self, higher_is_better: bool) -> None:
        self._true_passes = higher_is_better
        self.choices = {"Pass": 1.0, "Fail": 0.0} if higher_is_better else {"Yes": 1.0, "No": 0.0}
        self.keys = {word: word[0].lower() for word in self.choices}

    def read(self, label: Label) -> float | None:
        return None if label.passed is None else float(label.passed)

    def fields(self, value: float) -> dict[str, Any]:
        return {"passed": bool(value)}

    def given(self, answer: object) -> float:
        if not isinstance(answer, bool | np.bool_):
            raise ArgumentError(
                f"A label is True or False, not {answer!r:.40}. To give none, use skip(). "
                "For grades, give the metric a scale, such as scale=(1, 5)."
            )
        return float(answer)

    def typed(self, text: str) -> float:
        word = text.strip().lower()
        passes = boolean_words.VERDICTS | {"passed": True, "failed": False}
        if word in passes and not self._true_passes:
            raise SetupError(
                f"{text!r} is ambiguous, since lower is better on this metric. "
                "Write yes where its column should be true, and no where it should be false."
            )
        words = passes | boolean_words.PLAIN | boolean_words.LETTERS | boolean_words.DIGITS
        if word not in words:
            raise SetupError(f"{text!r:.40} is not a label. Write {' or '.join(self.choices).lower()}, or 1 or 0.")
        return float(words[word])

    def recorded(self, judged: float) -> bool:
        return bool(judged)

    def word(self, value: float) -> str:
        return "Split" if value == 0.5 else super().word(value)

    def alignment(self, judge: Floats, people: Floats) -> Alignment:
        return Alignment.of(AgreementCounts.of(judge, people))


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

    def read(self, label: Label) -> float | None:
        return None if label.grade is None or label.scale != self._scale else float(label.grade)

    def fields(self, value: float) -> dict[str, Any]:
        return {"grade": int(value), "scale": self._scale}

    @property
    def _wanted(self) -> str:
        return f"a whole number from {self.low} to {self.high}"

    def given(self, answer: object) -> float:
        if isinstance(answer, bool) or not isinstance(answer, Real) or float(answer) not in self.choices.values():
            raise ArgumentError(f"A grade is {self._wanted}, not {answer!r:.40}. To give none, use skip().")
        return float(answer)

    def typed(self, text: str) -> float:
        try:
            return self.given(float(text))
        except ValueError:
            raise SetupError(f"{text!r:.40} is not a grade. Write {self._wanted}.") from None

    def word(self, value: float) -> str:
        return f"{value:.3g}"

    def agree(self, one: float, other: float) -> bool:
        return abs(one - other) <= 0.5

    def together(self, values: Sequence[float]) -> float:
        return fmean(values)

    def evenly_split(self, together: float) -> bool:
        return False

    def holds(self, values: Floats) -> bool:
        """Whether every value that is present lies on the scale."""
        return not ((values < self.low) | (values > self.high)).any()

    def alignment(self, judge: Floats, people: Floats) -> GradeAlignment:
        lean = float((judge - people).mean()) if len(people) else math.nan
        found = GradeAlignment.of(judge, people, miss=self.miss, agreed=self._agreed(judge, people), lean=lean)
        if self.holds(judge):
            return found
        caution = (
            f"The judge's scores are not on the scale {self.low} to {self.high}, so there is no kappa, and the "
            "corrected mean is not held to a budget. Have the judge use that scale."
        )
        unknown: dict[str, Any] = dict.fromkeys(("kappa", "agreement", "lean"), math.nan)
        return dataclasses.replace(
            found, **unknown, kappa_interval=(math.nan, math.nan), warnings=(*found.warnings, caution)
        )


class PreferenceScale(AnswerScale):
    """Which of two outputs is better. 1 is the one shown first."""

    miss: float = 1.0

    def __init__(self) -> None:
        self.choices = {"First": 1.0, "Tie": 0.5, "Second": 0.0}
        self.keys = {"First": "ArrowLeft 1", "Tie": "t", "Second": "ArrowRight 2"}

    def read(self, label: Label) -> float | None:
        return None if label.choice is None else self.choices[label.choice.title()]

    def fields(self, value: float) -> dict[str, Any]:
        return {"choice": self.word(value).lower()}

    def given(self, answer: object) -> float:
        if not isinstance(answer, str) or answer.title() not in self.choices:
            raise ArgumentError(
                f'A preference is "first", "second" or "tie", not {answer!r:.40}. To give none, use skip().'
            )
        return self.choices[answer.title()]

    def typed(self, text: str) -> float:
        if (word := text.strip().title()) not in self.choices:
            raise SetupError(f"{text!r:.40} is not a preference. Write first, second or tie.")
        return self.choices[word]

    def word(self, value: float) -> str:
        return super().word(_side(value))

    def alignment(self, judge: Floats, people: Floats) -> GradeAlignment:
        return GradeAlignment.of(judge, people, miss=self.miss, agreed=self._agreed(judge, people), lean=math.nan)


def answers_for(metric: MetricSpec) -> AnswerScale:
    return Grades(metric.scale) if metric.scale else PassOrFail(metric.higher_is_better)


def people_in(df: pd.DataFrame, metric: MetricSpec) -> Floats:
    """People's answer on each row of a frame, or NaN."""
    name = metric.criterion
    if name not in df:
        return np.full(len(df), np.nan)
    if not metric.scale:
        return verdicts(df, name, "Labels")
    grades = cells.numbers(df[name], f"The column {name!r}")
    if not Grades(metric.scale).holds(grades):
        raise SetupError(f"The column {name!r} must hold grades from {metric.scale[0]} to {metric.scale[1]}.")
    return grades
