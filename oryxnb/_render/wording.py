"""The phrases that sentences are made of, and the way in which a finding is put into words.

Each family of findings registers its words in a module of its own, which `verdict` imports.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import singledispatch

from oryxnb._analysis.metrics.grid import Difference, Estimate
from oryxnb._analysis.metrics.measure import Comparison, Measure
from oryxnb._analysis.metrics.metric import MetricSpec
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.verdict import findings as f
from oryxnb._render.names import marked, plain
from oryxnb._render.numbers import NOT_MEASURED, Scale
from oryxnb._render.style import arm_colours

_NAMED = 5
_MORE_CASES, _TIMES_THE_CASES = 500, 4


def scale_of(measure: Measure) -> Scale:
    return Scale.fitting(measure.is_rate, measure.metric.unit, (each.value for each in measure.estimates.values()))


def measure_of(data: ResultData, found: f.Finding) -> Measure:
    return next(measure for measure in data.measures if measure.metric.label == plain(str(found.metric)))


def listed(names: Sequence[str], most: int = _NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def listed_arms(data: ResultData, arms: Iterable[str]) -> str:
    """ "a", "a and b", or "a, b, c and 4 more"."""
    titles = [data.title(arm) for arm in arms]
    return listed(titles, 3) if len(titles) > 3 else joined(titles)


def joined(phrases: Sequence[str], word: str = "and") -> str:
    """ "a, b and c"."""
    return f"{', '.join(phrases[:-1])} {word} {phrases[-1]}" if len(phrases) > 1 else "".join(phrases)


def followable(more: int, cases: int) -> bool:
    """Whether anyone with `cases` would go and get `more`."""
    return more <= max(_MORE_CASES, _TIMES_THE_CASES * cases)


def brief(message: str) -> str:
    line = " ".join(message.split())
    return line if len(line) <= 200 else f"{line[:200]}..."


def estimate_text(scale: Scale, estimate: Estimate) -> str:
    if not estimate.n:
        return NOT_MEASURED
    if scale.is_point(estimate.low, estimate.high):
        return scale.value(estimate.value)
    return f"{scale.value(estimate.value)} ({scale.span(estimate.low, estimate.high)})"


def difference_text(scale: Scale, difference: Difference) -> str:
    if scale.is_point(difference.low, difference.high):
        return scale.difference(difference.value)
    return (
        f"{scale.difference(difference.value)}, 95% interval {scale.difference_span(difference.low, difference.high)}"
    )


def budget_text(scale: Scale, metric: MetricSpec) -> str:
    return (
        ""
        if metric.budget is None
        else f"at {'least' if metric.higher_is_better else 'most'} {scale.budget(metric.budget)}"
    )


@singledispatch
def sentence(found: f.Finding, data: ResultData) -> str:
    """A finding in words. `told` gives the same with its names marked."""
    raise NotImplementedError(type(found))


def told(found: f.Finding, data: ResultData) -> str:
    """A finding in words, with its arms and its metric marked as `names` describes."""
    return sentence(replace(found, metric=found.metric and marked(found.metric)), with_marked_arms(data))


def with_marked_arms(data: ResultData) -> ResultData:
    """The same result, with every arm's title marked."""
    colours = arm_colours(data.arms)
    return data.retitled({arm: marked(data.title(arm), colours[arm]) for arm in data.arms})


def call_of(comparison: Comparison) -> str:
    """A comparison's outcome in a word or two."""
    if not comparison.difference.n_clusters:
        return "no cases in common"
    if comparison.untested:
        return "unchanged" if comparison.untested == "unchanged" else "not tested"
    if not comparison.significant:
        return "not settled"
    return "better" if comparison.better else "worse"
