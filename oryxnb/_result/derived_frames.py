"""The frames that a result builds on request: failures, tags, effects of axes, corrected figures and model requests."""

import dataclasses
import warnings
from operator import attrgetter
from typing import Any

import pandas as pd

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._core.printable import escape_unprintable
from oryxnb._labels.correction.corrected import Correction, uncorrectable_reason
from oryxnb._labels.correction.corrected_pairs import PairCorrection
from oryxnb._labels.label_book import LabelBook
from oryxnb._metrics.axis_effects import AxisEffects
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._result.verdict import corrected_rows
from oryxnb._review.viewer.case_listing import NO_FAILURES, require_choice
from oryxnb._review.wrong_rows import Fixes, TagsByRow, group_by_tag, wrong_rows
from oryxnb._ui.phrases import format_list
from oryxnb._verdict.axes_tab import cautions

_PAIR_COLUMNS = ["arm", "versus", "observed", "value", "low", "high", "n_labels", "method"]

_ROW_DTYPES: dict[str, Any] = {column_names.ARM: object, column_names.CASE: object, column_names.REP: "int64"}
_STEP_DTYPES: dict[str, Any] = {
    "role": object,
    "provider": object,
    "model": object,
    "served_model": object,
    "status": "Int64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "cached_tokens": "Int64",
    "cost": float,
    "duration_s": float,
    "finish_reason": object,
    "replayed": bool,
}


def _frame(rows: list[tuple[Any, ...]], texts: list[str], counts: list[str]) -> pd.DataFrame:
    # Object columns, because Arrow strings cannot hold a lone surrogate.
    table = pd.DataFrame(rows, columns=[*texts, *counts, "cases"], dtype=object)
    return table.astype(dict.fromkeys(counts, "int64"))


def wrong_frame(data: ResultData, arm: str | None) -> pd.DataFrame:
    """The rows with the bad outcome on the metric, in one arm or in all."""
    wrong = wrong_rows(data)
    if wrong is None:
        raise SetupError(NO_FAILURES)
    if arm is not None:
        require_choice("arm", str(arm), data.arms)
    if not_run := [name for name in data.arms if (arm is None or name == str(arm)) and not data.rows_of(name).any()]:
        warnings.warn(f"No output is stored for {format_list(not_run)}, so no failure can be listed.", stacklevel=3)
    return data.df[wrong if arm is None else wrong & data.rows_of(str(arm))]


def tags_frame(data: ResultData, tags: TagsByRow) -> pd.DataFrame:
    """A row for each tag and arm."""
    rows = []
    for arm in data.arms:
        for tag, tagged in group_by_tag(data, tags, data.rows_of(arm)).items():
            if tag is not None:
                cases = list(data.cases_in(tagged))
                rows.append((tag, arm, len(cases), cases))
    return _frame(rows, ["tag", "arm"], ["count"])


def fixes_frame(fixes: list[Fixes]) -> pd.DataFrame:
    """A row for each tag in each comparison."""
    counts, rows = ["were_wrong", "fixed", "still_wrong", "unmeasured"], []
    for comparison in fixes:
        for outcome in comparison.tag_outcomes:
            sizes = [len(getattr(outcome, name)) for name in counts]
            rows.append((outcome.tag, comparison.arm, comparison.versus, *sizes, list(outcome.still_wrong.cases)))
    return _frame(rows, ["tag", "arm", "versus"], counts)


def axis_frame(data: ResultData) -> pd.DataFrame:
    """A row for each value of each axis but the one that the others are compared with."""
    effects = data.once(AxisEffects)
    for sentence, _ in cautions(effects):
        warnings.warn(escape_unprintable(sentence), stacklevel=3)
    rows = [(e.axis, e.value, e.versus, *e.difference[:3], e.p, e.significant) for e in effects.effects]
    dtypes = dict.fromkeys(["difference", "low", "high", "p"], "float64") | {"significant": "bool"}
    return pd.DataFrame(rows, columns=["axis", "value", "versus", *dtypes], dtype=object).astype(dtypes)


def corrected_frame(book: LabelBook, metric: MetricSpec | str | None) -> pd.DataFrame:
    """A row for each arm of a metric, or for each pair of arms of a preference."""
    subject = book.subject(metric)
    if isinstance(subject, str):
        figures = PairCorrection(book.data, subject).figures
        return pd.DataFrame(list(map(dataclasses.asdict, figures)), columns=_PAIR_COLUMNS)
    measure = Measure(book.data, subject)
    if reason := uncorrectable_reason(measure):
        raise SetupError(reason)
    return pd.DataFrame(corrected_rows(Correction(measure)))


def requests_frame(data: ResultData) -> pd.DataFrame:
    """A row for each model request."""
    transcripts, step_values = data.settings.transcripts, attrgetter(*_STEP_DTYPES)
    rows = [
        (arm, case, rep, step.by, number, *step_values(step))
        for arm, case, rep, steps in (transcripts.every() if transcripts else ())
        for number, step in enumerate(steps, 1)
    ]
    dtypes: dict[str, Any] = {**_ROW_DTYPES, "by": object, "step": "int64", **_STEP_DTYPES}
    return pd.DataFrame(rows, columns=list(dtypes), dtype=object).astype(dtypes)
