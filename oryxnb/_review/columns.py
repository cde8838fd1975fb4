"""Which of a frame's columns are scores, and which describe the cases."""

from oryxnb._cases.metadata_columns import metadata_columns as case_columns
from oryxnb._cases.metadata_columns import nested_columns
from oryxnb._core import column_names
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import part_columns

PARTS = (column_names.INPUT, column_names.EXPECTED, column_names.OUTPUT)


def score_columns(data: ResultData) -> list[str]:
    """Return the evaluators' columns. In an external frame, a score is recognised by its reason column."""
    names = [column for evaluator in data.facts.scorers for column in evaluator.columns]
    for column in map(str, data.df.columns):
        if column + column_names.REASON_SUFFIX in data.df and not column.startswith(column_names.OUTPUT):
            names.append(column)
    return list(dict.fromkeys(names))


def metadata_columns(data: ResultData) -> list[str]:
    """Return the cases' metadata columns or, if the cases are unknown, the columns that have no other role."""
    if (cases := data.settings.cases) is not None:
        names = [*case_columns(cases, [*data.facts.axes, *score_columns(data)]), *nested_columns(cases)]
        return [name for name in dict.fromkeys(names) if name in data.df]
    scores = score_columns(data) + [m.column for m in data.settings.metrics if isinstance(m.column, str)]
    taken = {*column_names.RESERVED, *data.facts.axes, *data.facts.added.values(), *scores}
    taken.update(column for part in PARTS for column in part_columns(data, part))
    taken.update(metric.criterion for metric in data.settings.metrics)
    score_suffixes = (column_names.REASON_SUFFIX, column_names.HUMAN_SUFFIX, column_names.SAMPLED_SUFFIX)
    return [
        name
        for name in data.df.columns
        if isinstance(name, str) and name not in taken and not name.endswith(score_suffixes)
    ]
