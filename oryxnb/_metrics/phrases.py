"""Format a metric's estimates, differences and arms for use in sentences."""

from collections.abc import Iterable, Sequence

from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Difference, Estimate
from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.names import mark_name
from oryxnb._ui.numbers import NOT_MEASURED, Scale
from oryxnb._ui.phrases import format_list, join_phrases
from oryxnb._ui.style import arm_colours


def scale_of(measure: Measure) -> Scale:
    values = (estimate.value for estimate in measure.estimates.values())
    return Scale.for_values(measure.is_share, measure.metric.unit, values)


def format_arms(data: ResultData, arms: Iterable[str]) -> str:
    """Format arms as "a", "a and b", or "a, b, c and 4 more"."""
    titles = [data.title(arm) for arm in arms]
    return format_list(titles, 3) if len(titles) > 3 else join_phrases(titles)


def estimate_text(scale: Scale, estimate: Estimate) -> str:
    if not estimate.n:
        return NOT_MEASURED
    if scale.is_point(estimate.low, estimate.high):
        return scale.value(estimate.value)
    return f"{scale.value(estimate.value)} ({scale.span(estimate.low, estimate.high)})"


def difference_text(scale: Scale, difference: Difference) -> str:
    if scale.is_point(difference.low, difference.high):
        return scale.difference(difference.value)
    span = scale.difference_span(difference.low, difference.high)
    return f"{scale.difference(difference.value)}, 95% interval {span}"


def difference_with_span(scale: Scale, difference: Difference) -> str:
    """A difference for a table's cell: "+6.2 points (-1.2 to +13.6)"."""
    if not difference.n_clusters or scale.is_point(difference.low, difference.high):
        return scale.difference(difference.value)
    return f"{scale.difference(difference.value)} ({scale.difference_span(difference.low, difference.high)})"


def budget_text(scale: Scale, metric: MetricSpec) -> str:
    if metric.budget is None:
        return ""
    return f"at {'least' if metric.higher_is_better else 'most'} {scale.budget(metric.budget)}"


def with_marked_arms(data: ResultData) -> ResultData:
    """Return a copy of the result in which every arm's title is marked with its colour."""
    colours = arm_colours(data.arms)
    return data.with_titles({arm: mark_name(data.title(arm), colours[arm]) for arm in data.arms})


def p_header(comparisons: Sequence[Comparison]) -> str:
    """The heading of a column of p-values, which names their adjustment."""
    if (tries := max(comparison.tries for comparison in comparisons)) > 1:
        return f"p ({tries:,} tries)"
    return "p (Holm)" if len(comparisons) > 1 else "p"


def comparison_outcome_text(comparison: Comparison) -> str:
    """A comparison's outcome in a word or two."""
    if not comparison.difference.n_clusters:
        return "no cases in common"
    if comparison.untested:
        return "unchanged" if comparison.untested == "unchanged" else "not tested"
    if comparison.discounted:
        return f"not settled after {comparison.tries:,} tries"
    if not comparison.significant:
        return "not settled"
    return "better" if comparison.better else "worse"
