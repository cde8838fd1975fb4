"""The table of fields by arms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from oryxnb._core.run_info import FIELD_PREFIX
from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import comparison_outcome_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.selection import Selection
from oryxnb._ui.jinja import render_html
from oryxnb._ui.style import arm_colours
from oryxnb._ui.tables import Table
from oryxnb._verdict.tabs import Links

_MAX_FIELDS = 100


class _Cell(NamedTuple):
    """One arm on one field. `change` is its clear difference, if it has one, and `outcome` is "better" or "worse"."""

    value: str
    counts: list[str]
    outcome: str = ""
    change: str = ""

    def __str__(self) -> str:
        counts = f" ({', '.join(self.counts)})" if self.counts else ""
        return self.value + counts + (f", {self.change}" if self.change else "")


def _cell(field: Measure, name: str, arm: str, links: Links) -> _Cell:
    data, scale, counts = field.data, scale_of(field), []
    for word, rows in (("wrong", field.failed), ("unscored", field.reading.unscored)):
        if cases := data.select(rows & data.counted & data.rows_of(arm)):
            counts.append(links.link(f"{len(cases):,} {word}", f"{name} {word} in {data.title(arm)}", cases))
    cell = _Cell(scale.value(field.estimates[arm].value), counts)
    if comparison := next((c for c in field.comparisons if c.arm == arm and c.significant), None):
        outcome = comparison_outcome_text(comparison)
        return cell._replace(outcome=outcome, change=f"{outcome} by {scale.gap(comparison.gain)}")
    return cell


def _rows(data: ResultData, links: Links) -> Iterator[tuple[str, str, list[_Cell]]]:
    """Yield each field's name, its count of cases, and its cells. Of too many fields, the worse ones are kept."""
    kept = sorted(data.fields, key=lambda field: not any(c.worse for c in field.comparisons))[:_MAX_FIELDS]
    for field in (field for field in data.fields if field in kept):
        name = str(field.metric.column).removeprefix(FIELD_PREFIX)
        cases = data.cases_in(~np.isnan(field.reading.values) & data.counted)
        link = links.link(f"{len(cases):,}", f"scored on {name}", Selection(cases=cases, by_outcome=False))
        yield name, link, [_cell(field, name, arm, links) for arm in data.arms]


def _title(data: ResultData) -> str:
    title = "Fields that are right"
    if len(data.fields) > _MAX_FIELDS:
        title += f" ({_MAX_FIELDS} of {len(data.fields):,})"
    if data.pairs and not data.picked:
        title += f", and clear differences from {data.title(data.reference)}"
    has_repeats = any((field.estimator.repeats > 1).any() for field in data.fields)
    return f"{title}. A case is wrong if any repeat is" if has_repeats else title


def as_table(data: ResultData) -> Table:
    rows = [[name, cases, *map(str, cells)] for name, cases, cells in _rows(data, Links(live=False))]
    return Table(title=_title(data), header=["field", "cases", *map(data.title, data.arms)], rows=rows)


def as_html(data: ResultData, links: Links) -> Markup:
    arms = [(data.title(arm), colour) for arm, colour in arm_colours(data.arms).items()]
    return render_html("fields", title=_title(data), arms=arms, rows=list(_rows(data, links)))
