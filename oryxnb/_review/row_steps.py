"""A row's transcript, by the row's place in the frame."""

from collections.abc import Sequence

from oryxnb._core import column_names
from oryxnb._core.steps import Step
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues


def _address(data: ResultData, parts: RowValues, row: int) -> tuple[str, str, int]:
    return data.arms[data.arm_codes[row]], data.cases[data.case_codes[row]], int(parts.cell(column_names.REP, row) or 0)


def step_count(data: ResultData, parts: RowValues, row: int) -> int:
    """How many model requests a row has. None of them is read."""
    transcripts = data.settings.transcripts
    return 0 if transcripts is None else transcripts.count(*_address(data, parts, row))


def steps_of(data: ResultData, parts: RowValues, row: int) -> Sequence[Step]:
    """A row's model requests, read from the store."""
    transcripts = data.settings.transcripts
    return () if transcripts is None else transcripts.steps(*_address(data, parts, row))
