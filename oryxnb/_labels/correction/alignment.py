"""Measures how well a judge agrees with human labels."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._labels.items import LabelItems
from oryxnb._metrics import cells
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._stats import agreement, correction
from oryxnb._stats.agreement import AgreementCounts
from oryxnb._stats.intervals import Floats

MIN_LABELS = 30
# The suffix of the column, beside a label column, that marks rows on which the annotators are evenly split.
TIED_SUFFIX = "_tied"


def _sample_size_warnings(count: int) -> list[str]:
    if count >= MIN_LABELS:
        return []
    return [f"These figures rest on few labels ({count}). Give {MIN_LABELS} or more."]


def _format_estimate(value: float, interval: tuple[float, float], spec: str) -> str:
    return "unknown" if pd.isna(value) else f"{value:{spec}} ({interval[0]:{spec}} to {interval[1]:{spec}})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Alignment:
    """A judge's agreement with human pass/fail labels.

    The main figure is `kappa`, because plain agreement is high for any judge when one answer is rare.

    Attributes:
        tpr: The share of human passes that the judge also passed, or NaN if there are none.
        tnr: The share of human failures that the judge also failed, or NaN if there are none.
        informative: Whether TPR + TNR is above 1, so that the judge does better than chance.
        table: The confusion matrix. An output on which the annotators are evenly split counts half in two cells.

    Example:
        >>> df = pd.DataFrame({"judge": [1, 1, 0, 0] * 10, "human": [1, 0, 0, 0] * 10})
        >>> judge_alignment(df, "judge", "human").figures["TPR"]
        '100% (68% to 100%)'
    """

    kappa: float
    tpr: float
    tnr: float
    agreement: float
    n: int
    informative: bool
    kappa_interval: tuple[float, float]
    tpr_interval: tuple[float, float]
    tnr_interval: tuple[float, float]
    table: AgreementCounts
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, table: AgreementCounts) -> "Alignment":
        """Compute the alignment from a confusion matrix."""
        passed, failed = table.both + table.people_only, table.judge_only + table.neither
        tpr, tpr_interval = agreement.proportion_with_interval(table.both, passed)
        tnr, tnr_interval = agreement.proportion_with_interval(table.neither, failed)
        kappa, kappa_interval = agreement.kappa(table)
        messages = _sample_size_warnings(table.n)
        if table.n and not (passed and failed):
            unknown = "TNR" if passed else "TPR"
            messages.append(f"The labels are all of one class, so {unknown} is unknown and kappa says nothing.")
        return cls(
            kappa=kappa,
            tpr=tpr,
            tnr=tnr,
            agreement=agreement.proportion_with_interval(table.both + table.neither, table.n)[0],
            n=table.n,
            informative=tpr + tnr > 1 + 1e-12,
            kappa_interval=kappa_interval,
            tpr_interval=tpr_interval,
            tnr_interval=tnr_interval,
            table=table,
            warnings=tuple(messages),
        )

    @property
    def varied(self) -> bool:
        """Whether the human labels include both answers. If not, they cannot show how good the judge is."""
        return not pd.isna(self.tpr + self.tnr)

    @property
    def figures(self) -> dict[str, str]:
        """Kappa, TPR and TNR with their intervals, formatted for display."""
        return {
            "kappa": _format_estimate(self.kappa, self.kappa_interval, ".2f"),
            "TPR": _format_estimate(self.tpr, self.tpr_interval, ".0%"),
            "TNR": _format_estimate(self.tnr, self.tnr_interval, ".0%"),
        }

    def __repr__(self) -> str:
        figures = self.figures
        line = f"kappa {figures['kappa']}, the one to read; TPR {figures['TPR']}; TNR {figures['TNR']}; n = {self.n:,}."
        return "\n".join([line, *self.warnings])


@dataclass(frozen=True, kw_only=True, repr=False)
class GradeAlignment:
    """A judge's agreement with human grades or preferences.

    Attributes:
        kappa: Quadratic-weighted kappa: 1 is full agreement, and 0 is chance. NaN if the scales differ.
        agreement: The share of items on which the judge's rounded grade, or its choice, matches the human label.
        lean: The mean of the judge's grade minus the human grade. NaN for preferences.
        varied: Whether the human labels include more than one answer.
        informative: Whether the judge's scores correlate positively with the human labels.

    Example:
        >>> from oryxnb import EvalResult, Metric
        >>> df = pd.DataFrame({"arm": "a", "case_name": range(4), "stars": [2, 3, 4, 5], "stars_human": [1, 2, 3, 4]})
        >>> verdict = EvalResult(df, metric=Metric("quality", "stars", scale=(1, 5))).verdict()
        >>> [finding.alignment.lean for finding in verdict.findings if finding.kind == "judge_alignment"]
        [1.0]
    """

    kappa: float
    kappa_interval: tuple[float, float]
    agreement: float
    lean: float
    n: int
    varied: bool
    informative: bool
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, judge: Floats, human: Floats, *, miss: float, agreed: float, lean: float) -> "GradeAlignment":
        """Compute the alignment of two raters on one scale. `miss` is the size of a large disagreement."""
        kappa, interval = agreement.weighted_kappa(judge, human, miss)
        varied = len(set(human.tolist())) > 1
        messages = _sample_size_warnings(len(human))
        if len(human) and not varied:
            messages.append("The labels are all the same, so kappa says nothing.")
        return cls(
            kappa=kappa,
            kappa_interval=interval,
            agreement=agreed,
            lean=lean,
            n=len(human),
            varied=varied,
            informative=varied and float((judge - judge.mean()) @ human) > 1e-9,
            warnings=tuple(messages),
        )

    @property
    def figures(self) -> dict[str, str]:
        """Kappa and plain agreement, formatted for display."""
        agreed = "unknown" if pd.isna(self.agreement) else f"{self.agreement:.0%}"
        return {"weighted kappa": _format_estimate(self.kappa, self.kappa_interval, ".2f"), "same answer": agreed}

    def __repr__(self) -> str:
        figures = "; ".join(f"{name} {text}" for name, text in self.figures.items())
        return "\n".join([f"{figures}; n = {self.n:,}.", *self.warnings])


AnyAlignment = Alignment | GradeAlignment


def read_pass_fail(df: pd.DataFrame, column: str, needed_by: str) -> Floats:
    """Read a pass/fail column as 1, 0 and NaN, with 0.5 where the annotators are evenly split."""
    if column not in df:
        raise cells.missing_column(df, column, needed_by)
    values = cells.to_floats(df[column], f"The column {column!r}")
    if not cells.all_binary(values):
        raise SetupError(f"The column {column!r} must hold true or false. Turn a score into one, as in score >= 0.7.")
    return np.where(cells.flag(df, column + TIED_SUFFIX), 0.5, values)


def deduplicate(keys: Sequence[Hashable], judge: Floats, human: Floats) -> tuple[Floats, Floats]:
    """Return the judge's and the human answers once for each key and label, averaging the judge's duplicates."""
    codes, distinct = cells.encode(zip(keys, human.tolist(), strict=True))
    return np.bincount(codes, judge) / np.bincount(codes), np.array([label for _, label in distinct], dtype=np.float64)


def judge_alignment(df: pd.DataFrame, judge: str, human: str) -> Alignment:
    """Compare two pass-or-fail columns on the rows that have both. Warns if the labels are few or of one class.

    Args:
        df: The data. In a result's frame, a label counts once however many rows have its output.
        judge: The column of the judge's verdicts.
        human: The column of human labels.

    Example:
        >>> df = pd.DataFrame({"judge": [1, 1, 0, 0] * 10, "human": [1, 0, 0, 0] * 10})
        >>> judge_alignment(df, "judge", "human").kappa
        0.5
    """
    judged, labels = (read_pass_fail(df, name, "judge_alignment") for name in (judge, human))
    if {column_names.ARM, column_names.CASE, human + column_names.SAMPLED_SUFFIX} <= set(df.columns):
        items = LabelItems(ResultData(df, Settings()))
        rows = np.flatnonzero(~np.isnan(judged + labels))
        if items.has_outputs:
            judged, labels = deduplicate([items.item_at(row) for row in rows.tolist()], judged[rows], labels[rows])
    alignment = Alignment.of(AgreementCounts.of(judged, labels))
    for message in alignment.warnings:
        warnings.warn(message, stacklevel=2)
    return alignment


def corrected_rate(observed: float, alignment: Any) -> float:
    """Estimate the true rate from a judge's `observed` rate (Rogan-Gladen), assuming the labels' error rates apply.

    Returns NaN where TPR + TNR <= 1. To compare arms, use `EvalResult.corrected`, which avoids that assumption.

    Args:
        observed: The share that the judge passed.
        alignment: From `judge_alignment`.

    Example:
        >>> df = pd.DataFrame({"judge": [1, 1, 0, 0] * 10, "human": [1, 0, 0, 0] * 10})
        >>> round(corrected_rate(0.5, judge_alignment(df, "judge", "human")), 2)
        0.25
    """
    if observed < 0 or observed > 1:
        raise SetupError(f"observed={observed!r} must be a rate between 0 and 1.")
    return correction.rogan_gladen(observed, alignment.tpr, alignment.tnr)
