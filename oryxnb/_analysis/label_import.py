"""Matches a sheet of labels to a result's rows."""

from pathlib import Path

from oryxnb import _columns
from oryxnb._analysis.labelled import LabelBook, whoami
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.study import Measure
from oryxnb._cases.label_sheet import SheetLabel, read_label_sheet
from oryxnb._cases.table import Problems
from oryxnb._errors import SetupError, did_you_mean
from oryxnb._store.labels import Source


def _code(what: str, name: str, codes: dict[str, int]) -> int:
    # `to_csv` puts an apostrophe before text that a spreadsheet would take for a formula.
    for spelling in (name, name.removeprefix("'")):
        if spelling in codes:
            return codes[spelling]
    raise SetupError(f"this result has no {what} {name!r}.{did_you_mean(name, codes)}")


def _row(book: LabelBook, given: SheetLabel, cases: dict[str, int], arms: dict[str, int]) -> int:
    if given.arm is None and len(arms) > 1:
        raise SetupError(f"say whose output this is, in a column called arm: {', '.join(arms)}.")
    parts = book.items.parts
    rows = parts.rows(_code("case", given.case, cases), 0 if given.arm is None else _code("arm", given.arm, arms))
    rows = [row for row in rows if not book.bare.errored[row]]
    rows = [row for row in rows if given.rep in (None, str(parts.cell(_columns.REP, row) or 0))]
    if not rows:
        raise SetupError("that call has no output to label.")
    if len({book.items.of(row) for row in rows}) > 1:
        raise SetupError("the repeats of this case differ. Say which was labelled, in a column called rep.")
    for column, text in given.outputs.items():
        now = parts.cell(column, rows[0])
        if isinstance(now, str) and now.split() not in (text.split(), text.removeprefix("'").split()):
            raise SetupError(f"its {column} is not this result's, so the label is for another output. Remove the row.")
    return rows[0]


def import_sheet(
    book: LabelBook, metric: MetricSpec, path: Path, *, annotator: str | None, source: Source, encoding: str
) -> int:
    """Add the sheet's labels, all or none. Returns how many were new."""
    problems, measure, log = Problems(str(path)), Measure(book.study, metric), book.log(metric)
    cases, arms = ({name: code for code, name in enumerate(names)} for names in (book.bare.cases, book.bare.arms))
    labels = []
    for given in read_label_sheet(path, metric.criterion, encoding, problems):
        try:
            by = whoami(given.annotator or annotator)
            labels.append(book.label(measure, _row(book, given, cases, arms), given.passed, source, by, given.note))
        except SetupError as error:
            problems.add(given.place, str(error))
    problems.raise_any()
    known = {(x.item, x.arm, x.annotator, x.source): x.passed for x in log.read().standing}
    new = [x for x in labels if known.get((x.item, x.arm, x.annotator, x.source)) is not x.passed]
    if new:
        log.add(*new)
    return len(new)
