"""Writing a result to files."""

from pathlib import Path

from oryxnb._core.errors import SetupError
from oryxnb._core.whole_file import writable
from oryxnb._metrics.result_data import ResultData
from oryxnb._result import saved_results
from oryxnb._result.basis import Basis, PathLike
from oryxnb._review import report
from oryxnb._review.viewer.browser import Browser, every_arm


def _path(data: ResultData, path: PathLike | None, suffix: str) -> Path:
    return writable(report.default_path(data.settings.name, suffix) if path is None else path)


def write_report(basis: Basis, path: PathLike | None, *, outputs: bool) -> Path:
    chosen = _path(basis.bare, path, ".html" if outputs else ".md")
    browser = None
    if outputs:
        if chosen.suffix.lower() not in report.HTML:
            raise SetupError(
                f"outputs=True needs a .html file, not {chosen.name!r}. For markdown, use side_by_side(path)."
            )
        browser = Browser(basis.book)
        browser.change(arms=every_arm(browser.index))
    report.write_report(basis.assessment, chosen, browser)
    return chosen


def write_csv(data: ResultData, path: PathLike | None) -> Path:
    chosen = _path(data, path, ".csv")
    report.write_csv(data.df, chosen)
    return chosen


def write_parquet(data: ResultData, path: PathLike | None) -> Path:
    chosen = _path(data, path, ".parquet")
    saved_results.save(data.df, data.settings, chosen)
    return chosen
