"""People's labels on a result."""

import dataclasses
from pathlib import Path

import pandas as pd

from oryxnb._analysis.labels.blind_sheet import blind_sheet
from oryxnb._analysis.labels.corrected import Correction, why_uncorrected
from oryxnb._analysis.labels.corrected_pairs import PairCorrection
from oryxnb._analysis.labels.label_import import import_sheet
from oryxnb._analysis.labels.returned_sheet import is_unfilled
from oryxnb._analysis.metrics.measure import Measure
from oryxnb._analysis.metrics.metric import MetricSpec
from oryxnb._cases.label_sheet import as_csv, as_workbook
from oryxnb._core.errors import ArgumentError, SetupError
from oryxnb._core.whole_file import writable, write_whole
from oryxnb._results.annotator import Annotator
from oryxnb._results.base import PathLike, ResultBase
from oryxnb._results.verdict import corrected_rows

_PAIR_COLUMNS = ["arm", "versus", "observed", "value", "low", "high", "n_labels", "method"]
_SHEET_FORMATS = {".xlsx": as_workbook, ".csv": as_csv}


class Labelling(ResultBase):
    def corrected(self, metric: MetricSpec | str | None = None) -> pd.DataFrame:
        """A judged rate or grade, corrected by people's labels: a row for each arm, with the judge's as `observed`.

        The `difference` from the arm `versus` is there once both have ten labels of their own. For a preference
        there is a row for each two arms, whose `value` is how often people prefer `arm` to `versus`.

        Args:
            metric: As for `annotate`.

        Example:
            >>> import oryxnb as ev
            >>> df = pd.DataFrame({"arm": "a", "case_name": range(20), "ok": True, "ok_human": [True, False] * 10})
            >>> ev.EvalResult(df, metric=ev.Metric("quality", "ok")).corrected()[["observed", "value"]]
               observed  value
            0       1.0    0.5
        """
        subject = self._basis.book.subject(metric)
        if isinstance(subject, str):
            figures = PairCorrection(self._basis.data, subject).figures
            return pd.DataFrame(list(map(dataclasses.asdict, figures)), columns=_PAIR_COLUMNS)
        measure = Measure(self._basis.data, subject)
        if reason := why_uncorrected(measure):
            raise SetupError(reason)
        return pd.DataFrame(corrected_rows(Correction(measure)))

    def annotate(self, metric: MetricSpec | str | None = None, annotator: str | None = None) -> Annotator:
        """Label a random sample of outputs, blind to arm and judge.

        Args:
            metric: A `Metric`, or one of this result's metrics or preferences by name; by default the one that a judge
                scores. "preferred" needs no judge: people alone then choose between the arms' outputs.
            annotator: Who is labelling; by default `$ORYXNB_ANNOTATOR`, else the login name.

        Example:
            >>> import tempfile, oryxnb as ev
            >>> df = pd.DataFrame({"arm": ["a", "b"], "case_name": "x", "output": ["Hi", "Hello"]})
            >>> annotator = ev.EvalResult(df, labels=tempfile.mkdtemp()).annotate("preferred")
            >>> annotator.label("tie")
            >>> annotator.progress
            {'a against b': (1, 1)}
        """
        return Annotator(self._basis.book, metric, annotator)

    def label_sheet(self, path: PathLike, n: int = 100, metric: MetricSpec | str | None = None) -> Path:
        """Write a blind random sample for someone to label in a spreadsheet. `import_labels` reads it back.

        Args:
            path: An .xlsx file, which has a drop-down and the rubric, or a .csv. One with answers is never replaced.
            n: How many rows, at most. They are the first in the queue that have no label yet.
            metric: As for `annotate`.

        Example:
            >>> import tempfile, oryxnb as ev
            >>> df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "output": ["Hi", "Go"], "kind": True})
            >>> result = ev.EvalResult(df, metric=ev.Metric("kindness", "kind"), labels=tempfile.mkdtemp())
            >>> list(pd.read_csv(result.label_sheet(result.labels / "sheet.csv")))
            ['id', 'output', 'label', 'note']
        """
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
        return write_whole(target, encode(blind_sheet(self._basis.book.question_to_ask(metric), n)))

    def import_labels(
        self,
        path: PathLike,
        metric: MetricSpec | str | None = None,
        *,
        annotator: str | None = None,
        random: bool | None = None,
        encoding: str = "utf-8",
    ) -> int:
        """Add the labels in a workbook or CSV, all or none, and return how many were new.

        Args:
            path: A sheet from `label_sheet`, or one with `case_name`, `arm` and `label`, and optionally `rep`, `note`
                and `annotator`. A preference also needs `versus`, and its label is the better arm's name, or tie.
            metric: As for `annotate`. A sheet from `label_sheet` knows its own.
            annotator: Whose labels they are, where the sheet does not say.
            random: Whether the outputs were drawn at random. If someone chose them, the labels are kept and shown, but
                correct nothing. It is required for a sheet of your own that does not cover every output.
            encoding: Of a CSV.

        Example:
            >>> import tempfile, oryxnb as ev
            >>> df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "output": ["Hi", "Go"], "kind": True})
            >>> result = ev.EvalResult(df, metric=ev.Metric("kindness", "kind"), labels=tempfile.mkdtemp())
            >>> _ = (result.labels / "sheet.csv").write_text("case_name,label\\nx,pass\\ny,fail\\n")
            >>> result.import_labels(result.labels / "sheet.csv")
            2
        """
        return import_sheet(self._basis.book, metric, Path(path), annotator=annotator, random=random, encoding=encoding)
