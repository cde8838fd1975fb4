"""How a judge's verdicts line up with people's labels."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._labels.queue import LabelQueue
from oryxnb._metrics import cells
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.settings import Settings
from oryxnb._stats import agreement, correction
from oryxnb._stats.agreement import AgreementCounts
from oryxnb._stats.intervals import Floats

FEW_LABELS = 30
# Beside a column of labels: whether people are evenly split on the row.
TIED_SUFFIX = "_tied"


def _too_few(labels: int) -> list[str]:
    return [f"These figures rest on few labels ({labels}). Give {FEW_LABELS} or more."] if labels < FEW_LABELS else []


def _told(value: float, ends: tuple[float, float], style: str) -> str:
    return "unknown" if pd.isna(value) else f"{value:{style}} ({ends[0]:{style}} to {ends[1]:{style}})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Alignment:
    """A judge against people. Read `kappa`: plain agreement is high for any judge when one answer is rare.

    Attributes:
        tpr: The share of what people passed that the judge passed; `tnr` likewise for failures. NaN if none.
        informative: Whether TPR + TNR is above 1, so that the judge does better than chance.
        table: The four counts. An output on which people are evenly split counts half in two of them.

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
        """From the four counts."""
        passed, failed = table.both + table.people_only, table.judge_only + table.neither
        tpr, tpr_interval = agreement.share(table.both, passed)
        tnr, tnr_interval = agreement.share(table.neither, failed)
        kappa, kappa_interval = agreement.kappa(table)
        cautions = _too_few(table.n)
        if table.n and not (passed and failed):
            unknown = "TNR" if passed else "TPR"
            cautions.append(f"The labels are all of one class, so {unknown} is unknown and kappa says nothing.")
        return cls(
            kappa=kappa,
            tpr=tpr,
            tnr=tnr,
            agreement=agreement.share(table.both + table.neither, table.n)[0],
            n=table.n,
            informative=tpr + tnr > 1 + 1e-12,
            kappa_interval=kappa_interval,
            tpr_interval=tpr_interval,
            tnr_interval=tnr_interval,
            table=table,
            warnings=tuple(cautions),
        )

    @property
    def varied(self) -> bool:
        """Whether people gave both answers. If not, the labels cannot show how good the judge is."""
        return not pd.isna(self.tpr + self.tnr)

    @property
    def figures(self) -> dict[str, str]:
        """Kappa, TPR and TNR as people read them."""
        return {
            "kappa": _told(self.kappa, self.kappa_interval, ".2f"),
            "TPR": _told(self.tpr, self.tpr_interval, ".0%"),
            "TNR": _told(self.tnr, self.tnr_interval, ".0%"),
        }

    def __repr__(self) -> str:
        said = self.figures
        line = f"kappa {said['kappa']}, the one to read; TPR {said['TPR']}; TNR {said['TNR']}; n = {self.n:,}."
        return "\n".join([line, *self.warnings])


@dataclass(frozen=True, kw_only=True, repr=False)
class GradeAlignment:
    """A judge against people, on grades or on preferences.

    Attributes:
        kappa: Quadratic-weighted: 1 is full agreement, and 0 what chance gives. NaN if the scales differ.
        agreement: The share on which the judge gave people's grade, to the nearest one, or made their choice.
        lean: How far above people's grades the judge's are, on average. NaN for preferences.
        varied: Whether people gave more than one answer.
        informative: Whether the judge's scores rise with people's.

    Example:
        >>> from oryxnb import EvalResult, Metric
        >>> df = pd.DataFrame({"arm": "a", "case_name": range(4), "stars": [2, 3, 4, 5], "stars_human": [1, 2, 3, 4]})
        >>> verdict = EvalResult(df, metric=Metric("quality", "stars", scale=(1, 5))).verdict()
        >>> [found.alignment.lean for found in verdict.findings if found.kind == "judge_alignment"]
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
    def of(cls, judge: Floats, people: Floats, *, miss: float, agreed: float, lean: float) -> "GradeAlignment":
        """From two answers for each output, on one scale. `miss` is a large gap between two answers."""
        kappa, interval = agreement.weighted_kappa(judge, people, miss)
        varied, cautions = len(set(people.tolist())) > 1, _too_few(len(people))
        if len(people) and not varied:
            cautions.append("The labels are all the same, so kappa says nothing.")
        return cls(
            kappa=kappa,
            kappa_interval=interval,
            agreement=agreed,
            lean=lean,
            n=len(people),
            varied=varied,
            informative=varied and float((judge - judge.mean()) @ people) > 1e-9,
            warnings=tuple(cautions),
        )

    @property
    def figures(self) -> dict[str, str]:
        """Kappa and the plain agreement as people read them."""
        agreed = "unknown" if pd.isna(self.agreement) else f"{self.agreement:.0%}"
        return {"weighted kappa": _told(self.kappa, self.kappa_interval, ".2f"), "same answer": agreed}

    def __repr__(self) -> str:
        figures = "; ".join(f"{name} {text}" for name, text in self.figures.items())
        return "\n".join([f"{figures}; n = {self.n:,}.", *self.warnings])


AnyAlignment = Alignment | GradeAlignment


def verdicts(df: pd.DataFrame, column: str, what: str) -> Floats:
    """A column of passes and failures as 1, 0 and NaN, with 0.5 where people are evenly split."""
    if column not in df:
        raise cells.missing_column(df, column, what)
    values = cells.numbers(df[column], f"The column {column!r}")
    if not cells.all_binary(values):
        raise SetupError(f"The column {column!r} must hold true or false. Turn a score into one, as in score >= 0.7.")
    return np.where(cells.flag(df, column + TIED_SUFFIX), 0.5, values)


def once_each(names: Sequence[Hashable], judge: Floats, people: Floats) -> tuple[Floats, Floats]:
    """The judge's and people's answers with one place for each name. A judge that was asked twice gives its mean."""
    codes, distinct = cells.encode(zip(names, people.tolist(), strict=True))
    return np.bincount(codes, judge) / np.bincount(codes), np.array([label for _, label in distinct], dtype=np.float64)


def judge_alignment(df: pd.DataFrame, judge: str, human: str) -> Alignment:
    """Compare two pass-or-fail columns on the rows that have both. It warns of few labels, or labels of one class.

    Args:
        df: In a result's own frame, a label counts once however many rows have its output.
        judge: The column of the judge's verdicts.
        human: The column of people's labels.

    Example:
        >>> df = pd.DataFrame({"judge": [1, 1, 0, 0] * 10, "human": [1, 0, 0, 0] * 10})
        >>> judge_alignment(df, "judge", "human").kappa
        0.5
    """
    said, people = (verdicts(df, name, "judge_alignment") for name in (judge, human))
    if {column_names.ARM, column_names.CASE, human + column_names.SAMPLED_SUFFIX} <= set(df.columns):
        items, rows = LabelQueue(ResultData(df, Settings())), np.flatnonzero(~np.isnan(said + people))
        if items.parts.has(column_names.OUTPUT):
            said, people = once_each([items.of(row) for row in rows.tolist()], said[rows], people[rows])
    found = Alignment.of(AgreementCounts.of(said, people))
    for caution in found.warnings:
        warnings.warn(caution, stacklevel=2)
    return found


def corrected_rate(observed: float, alignment: Any) -> float:
    """Rogan-Gladen: the true rate behind a judge's `observed` one, if it errs here as it did on the labels.

    Returns NaN where TPR + TNR <= 1. To compare arms, use `EvalResult.corrected`, which does not assume that.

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
