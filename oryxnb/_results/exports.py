"""Writing a result to files."""

from pathlib import Path

from oryxnb._analysis.compare.browser import Browser, every_arm
from oryxnb._core.errors import SetupError
from oryxnb._core.whole_file import writable
from oryxnb._render import report
from oryxnb._results import saved
from oryxnb._results.base import PathLike, ResultBase


class Exports(ResultBase):
    def _path(self, path: PathLike | None, suffix: str) -> Path:
        return writable(report.default_path(self.name, suffix) if path is None else path)

    def report(self, path: PathLike | None = None, *, outputs: bool = False) -> Path:
        """Write a `.md` report with its chart beside it, or one `.html` file that needs no network and no kernel.

        Args:
            path: By default a new file under `results/`.
            outputs: Put the viewer in the `.html` file, with the inputs, outputs, tags, notes and transcripts.
                They are left out otherwise, since they may be private.

        Example:
            >>> result.report("report.html", outputs=True)  # doctest: +SKIP
        """
        chosen = self._path(path, ".html" if outputs else ".md")
        browser = None
        if outputs:
            if chosen.suffix.lower() not in report.HTML:
                raise SetupError(
                    f"outputs=True needs a .html file, not {chosen.name!r}. For markdown, use side_by_side(path)."
                )
            browser = Browser(self._basis.book)
            browser.change(arms=every_arm(browser.index))
        report.write_report(self._basis.assessment, chosen, browser)
        return chosen

    def to_csv(self, path: PathLike | None = None) -> Path:
        """Write the frame so that a spreadsheet reads no cell as a formula.

        Args:
            path: By default a new file under `results/`.

        Example:
            >>> result.to_csv("rows.csv")  # doctest: +SKIP
        """
        report.write_csv(self.df, chosen := self._path(path, ".csv"))
        return chosen

    def save(self, path: PathLike | None = None) -> Path:
        """Write one parquet file with the frame, its metrics and its baseline, for `EvalResult.load`.

        Args:
            path: By default a new file under `results/`.

        Example:
            >>> result.save("result.parquet")  # doctest: +SKIP
        """
        saved.save(self.df, self._basis.data.settings, chosen := self._path(path, ".parquet"))
        return chosen
