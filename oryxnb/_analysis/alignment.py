"""How a judge's verdicts line up with people's labels."""

import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

from oryxnb._analysis import cells
from oryxnb._errors import SetupError
from oryxnb._stats import agreement, correction
from oryxnb._stats.agreement import Confusion
from oryxnb._stats.intervals import Floats

FEW_LABELS = 30


@dataclass(frozen=True, kw_only=True, repr=False)
class Alignment:
    """A judge against people. Read `kappa`: plain agreement is high for any judge when one answer is rare.

    Attributes:
        tpr: The share of what people passed that the judge passed; `tnr` likewise for failures. NaN if none.
        informative: Whether TPR + TNR is above 1, so that the judge does better than chance.
        table: The four counts.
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
    table: Confusion
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, table: Confusion) -> "Alignment":
        passed, failed = table.both + table.people_only, table.judge_only + table.neither
        (tpr, tpr_interval), (tnr, tnr_interval) = (
            agreement.share(table.both, passed),
            agreement.share(table.neither, failed),
        )
        kappa, kappa_interval = agreement.kappa(table)
        cautions = [f"These figures rest on few labels ({table.n}). Give {FEW_LABELS} or more."] * (
            table.n < FEW_LABELS
        )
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
    def figures(self) -> dict[str, str]:
        """Kappa, TPR and TNR as people read them."""

        def told(value: float, ends: tuple[float, float], style: str) -> str:
            return "unknown" if pd.isna(value) else f"{value:{style}} ({ends[0]:{style}} to {ends[1]:{style}})"

        return {
            "kappa": told(self.kappa, self.kappa_interval, ".2f"),
            "TPR": told(self.tpr, self.tpr_interval, ".0%"),
            "TNR": told(self.tnr, self.tnr_interval, ".0%"),
        }

    def __repr__(self) -> str:
        said = self.figures
        line = f"kappa {said['kappa']}, the one to read; TPR {said['TPR']}; TNR {said['TNR']}; n = {self.n:,}."
        return "\n".join([line, *self.warnings])


def verdicts(df: pd.DataFrame, column: str, what: str) -> Floats:
    """A column of passes and failures as 1, 0 and NaN."""
    if column not in df:
        raise cells.missing_column(df, column, what)
    values = cells.numbers(df[column], f"The column {column!r}")
    if not cells.all_binary(values):
        raise SetupError(f"The column {column!r} must hold true or false. Turn a score into one, as in score >= 0.7.")
    return values


def judge_alignment(df: pd.DataFrame, judge: str, human: str) -> Alignment:
    """Compare two pass-or-fail columns on the rows that have both. It warns of few labels, or labels of one class.

    Example:
        >>> df = pd.DataFrame({"judge": [1, 1, 0, 0] * 10, "human": [1, 0, 0, 0] * 10})
        >>> judge_alignment(df, "judge", "human").kappa
        0.5
    """
    found = Alignment.of(Confusion.of(*(verdicts(df, name, "judge_alignment") for name in (judge, human))))
    for caution in found.warnings:
        warnings.warn(caution, stacklevel=2)
    return found


def corrected_rate(observed: float, alignment: Any) -> float:
    """Rogan-Gladen: the true rate behind a judge's `observed` one, if it errs here as it did on the labels.

    Returns NaN where TPR + TNR <= 1. To compare arms, use `EvalResult.corrected`, which does not assume that.
    """
    if observed < 0 or observed > 1:
        raise SetupError(f"observed={observed!r} must be a rate between 0 and 1.")
    return correction.rogan_gladen(observed, alignment.tpr, alignment.tnr)
