"""The phrases that sentences are made of, and the way in which a finding is put into words.

Each family of findings registers its words in a module of its own, which `verdict` imports.
"""

from dataclasses import replace
from functools import singledispatch

from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import (
    with_marked_arms,
)
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.names import marked, plain
from oryxnb._verdict import findings as f

_MORE_CASES, _TIMES_THE_CASES = 500, 4


def measure_of(data: ResultData, found: f.Finding) -> Measure:
    return next(measure for measure in data.measures if measure.metric.label == plain(str(found.metric)))


def followable(more: int, cases: int) -> bool:
    """Whether anyone with `cases` would go and get `more`."""
    return more <= max(_MORE_CASES, _TIMES_THE_CASES * cases)


@singledispatch
def sentence(found: f.Finding, data: ResultData) -> str:
    """A finding in words. `told` gives the same with its names marked."""
    raise NotImplementedError(type(found))


def told(found: f.Finding, data: ResultData) -> str:
    """A finding in words, with its arms and its metric marked as `names` describes."""
    return sentence(replace(found, metric=found.metric and marked(found.metric)), with_marked_arms(data))
