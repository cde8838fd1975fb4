"""Write a result, or a sheet for labelling it, to a file."""

from pathlib import Path

from oryxnb._core.atomic_write import check_writable, write_atomic
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._labels.label_book import LabelBook
from oryxnb._labels.sheets.blind_sheet import blind_sheet
from oryxnb._labels.sheets.label_sheet import as_csv, as_workbook
from oryxnb._labels.sheets.returned_sheet import is_unfilled
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.result_data import ResultData
from oryxnb._result import saved_results
from oryxnb._result.result_state import PathLike, ResultState
from oryxnb._review import report
from oryxnb._review.viewer.viewer_state import ViewerState, all_arms

_SHEET_FORMATS = {".xlsx": as_workbook, ".csv": as_csv}


def _path(data: ResultData, path: PathLike | None, suffix: str) -> Path:
    return check_writable(report.default_path(data.settings.name, suffix) if path is None else path)


def write_report(state: ResultState, path: PathLike | None, *, outputs: bool) -> Path:
    target = _path(state.unlabelled, path, ".html" if outputs else ".md")
    browser = None
    if outputs:
        if target.suffix.lower() not in report.HTML:
            raise SetupError(
                f"outputs=True needs a .html file, not {target.name!r}. For markdown, use side_by_side(path)."
            )
        browser = ViewerState(state.book)
        browser.change(arms=all_arms(browser.index))
    report.write_report(state.assessment, target, browser)
    return target


def write_csv(data: ResultData, path: PathLike | None) -> Path:
    target = _path(data, path, ".csv")
    report.write_csv(data.df, target)
    return target


def write_parquet(data: ResultData, path: PathLike | None) -> Path:
    target = _path(data, path, ".parquet")
    if target.suffix.lower() in (".csv", ".json", ".md", ".html", ".xlsx"):
        raise SetupError(
            f"save() writes parquet, so name a .parquet file, not {target.name!r}. Or use to_csv() or report()."
        )
    write_atomic(target, saved_results.as_bytes(data.df, data.settings))
    return target


def write_sheet(book: LabelBook, metric: MetricSpec | str | None, path: PathLike, n: int) -> Path:
    """Write a blind sheet of at most `n` rows, unless that would replace someone's answers."""
    target = check_writable(path)
    if isinstance(n, bool) or not isinstance(n, int) or n < 1:
        raise ArgumentError(f"n= is the number of rows, 1 or more, not {n!r:.40}.")
    if (encode := _SHEET_FORMATS.get(target.suffix.lower())) is None:
        raise SetupError(f"label_sheet() writes an .xlsx or a .csv file, not {target.name!r}.")
    if target.is_file() and target.stat().st_size and not is_unfilled(target):
        raise SetupError(
            f"{target} exists and may hold someone's answers, so it was not replaced. "
            "Read it with import_labels(), and give the next sheet another name."
        )
    return write_atomic(target, encode(blind_sheet(book.answerable_question(metric), n)))
