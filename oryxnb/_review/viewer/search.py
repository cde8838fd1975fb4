"""The searchable text of each row in the viewer."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from oryxnb._core import column_names
from oryxnb._core.steps import Step
from oryxnb._core.typed_columns import to_plain_data
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues, part_columns, steps_of
from oryxnb._review.columns import PARTS, score_columns
from oryxnb._values.contents import parse_image
from oryxnb._values.diffs import as_text, leaves


def _text(value: Any, path: str = "") -> str:
    """Flatten a value to lines of field names and values."""
    if isinstance(value, str) and not parse_image(value):
        return f"{path}\n{value}"
    return "\n".join(
        f"{name}\n{'' if parse_image(leaf) else as_text(leaf)}" for name, leaf in leaves(to_plain_data(value), path)
    )


def _step_texts(step: Step) -> Iterator[str]:
    yield f"{step.model or ''}\n{step.error or ''}"
    for message in filter(None, (*step.messages, step.reply)):
        yield message.text
        yield from (_text(call.arguments, call.name) for call in message.tool_calls)


class RowTexts:
    """The case-folded text of each row, built lazily by the first search."""

    def __init__(self, data: ResultData) -> None:
        self._data, self._row_values = data, RowValues(data)
        self.transcript = cache(self._transcript)

    def _titles(self) -> dict[str, str]:
        """Map each displayed column to its title."""
        data = self._data
        titles = {
            column: "" if column == part else column.removeprefix(f"{part}_")
            for part in PARTS
            for column in part_columns(data, part)
        }
        metric_columns = [metric.column for metric in data.settings.metrics if isinstance(metric.column, str)]
        for score in (*metric_columns, *score_columns(data)):
            titles.setdefault(score, score)
            titles[score + column_names.REASON_SUFFIX] = ""
        bad_reply = data.facts.added.get(column_names.BAD_REPLY, "")
        titles |= dict.fromkeys(
            [column_names.ERROR, column_names.EVALUATOR_ERROR, column_names.TOOL_CALLS, bad_reply], ""
        )
        return {column: title for column, title in titles.items() if column in data.df}

    @cached_property
    def displayed(self) -> list[str]:
        data = self._data
        texts = [[data.cases[case]] for case in data.case_codes.tolist()]
        for column, title in self._titles().items():
            cells = data.df[column].tolist()
            for row in np.flatnonzero(data.df[column].notna().to_numpy()).tolist():
                texts[row].append(_text(cells[row], title))
        cases = data.case_indices
        for pair in data.facts.pairs:
            for arm in (pair.arm, pair.versus) if pair.case_name in cases else ():
                for row in self._row_values.rows(cases[pair.case_name], data.arms.index(arm)):
                    texts[row] += filter(None, (*pair.reasons, pair.error))
        return ["\n".join(lines).casefold() for lines in texts]

    def _transcript(self, row: int) -> str:
        """Read a row's transcript from the store."""
        steps = steps_of(self._data, self._row_values, row)
        return "\n".join(text for step in steps for text in _step_texts(step)).casefold()
