"""People's labels on a result: the figures that they correct, and the sheet that asks for them."""

import dataclasses
from pathlib import Path

import pandas as pd

from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.whole_file import writable, write_whole
from oryxnb._labels.correction.corrected import Correction, why_uncorrected
from oryxnb._labels.correction.corrected_pairs import PairCorrection
from oryxnb._labels.label_book import LabelBook
from oryxnb._labels.sheets.blind_sheet import blind_sheet
from oryxnb._labels.sheets.label_sheet import as_csv, as_workbook
from oryxnb._labels.sheets.returned_sheet import is_unfilled
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.measure import Measure
from oryxnb._result.basis import PathLike
from oryxnb._result.verdict import corrected_rows

_PAIR_COLUMNS = ["arm", "versus", "observed", "value", "low", "high", "n_labels", "method"]
_SHEET_FORMATS = {".xlsx": as_workbook, ".csv": as_csv}


def corrected_frame(book: LabelBook, metric: MetricSpec | str | None) -> pd.DataFrame:
    """A row for each arm of a metric, or for each two arms of a preference."""
    subject = book.subject(metric)
    if isinstance(subject, str):
        figures = PairCorrection(book.data, subject).figures
        return pd.DataFrame(list(map(dataclasses.asdict, figures)), columns=_PAIR_COLUMNS)
    measure = Measure(book.data, subject)
    if reason := why_uncorrected(measure):
        raise SetupError(reason)
    return pd.DataFrame(corrected_rows(Correction(measure)))


def write_sheet(book: LabelBook, metric: MetricSpec | str | None, path: PathLike, n: int) -> Path:
    """Write a blind sheet of at most `n` rows, unless that would replace someone's answers."""
    target = writable(path)
    if isinstance(n, bool) or not isinstance(n, int) or n < 1:
        raise ArgumentError(f"n= is the number of rows, 1 or more, not {n!r:.40}.")
    if (encode := _SHEET_FORMATS.get(target.suffix.lower())) is None:
        raise SetupError(f"label_sheet() writes an .xlsx or a .csv file, not {target.name!r}.")
    if target.is_file() and target.stat().st_size and not is_unfilled(target):
        raise SetupError(
            f"{target} exists and may hold someone's answers, so it was not replaced. "
            "Read it with import_labels(), and give the next sheet another name."
        )
    return write_whole(target, encode(blind_sheet(book.question_to_ask(metric), n)))
