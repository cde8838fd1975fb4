"""Text and tables for corrected estimates and for a judge's agreement with human labels."""

import math

from oryxnb._labels.correction.alignment import Alignment, AnyAlignment
from oryxnb._labels.correction.corrected import ArmRate, Correction
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.phrases import difference_with_span, scale_of
from oryxnb._ui.numbers import Scale
from oryxnb._ui.tables import Table


def human_scale(metric: MetricSpec) -> Scale:
    return Scale(False, metric.unit) if metric.scale else Scale(True)


def _format_rate(rate: ArmRate) -> str:
    if math.isnan(rate.estimate.value):
        return "too few labels"
    scale = human_scale(rate.metric)
    return f"{scale.value(rate.estimate.value)} ({scale.span(rate.estimate.low, rate.estimate.high)})"


def corrected_table(correction: Correction) -> Table:
    measure, metric = correction.measure, correction.measure.metric
    differences = {comparison.arm: comparison.difference for comparison in correction.comparisons}
    pooled_arms = {arm for arm, rate in correction.rates.items() if rate.method.startswith("Rogan")}
    title = f"{metric.label}, corrected by labels"
    if metric.scale:
        title += f" from {metric.scale[0]} to {metric.scale[1]}"
    if pooled_arms:
        title += " (* assumes that the judge errs alike on every arm)"
    header = ["arm", "judge", "corrected", "labels"]
    if differences:
        header.append(f"against {measure.data.reference}")
    rows = []
    for arm, rate in correction.rates.items():
        mark = " *" if arm in pooled_arms else ""
        row = [arm, scale_of(measure).value(rate.observed), _format_rate(rate) + mark, f"{rate.estimate.n:,}"]
        if differences:
            row.append(difference_with_span(human_scale(metric), differences[arm]) if arm in differences else "")
        rows.append(row)
    return Table(title=title, header=header, rows=rows)


def format_tenths(share: float) -> str:
    if share in (0, 1):
        return "all" if share else "none"
    tenths = round(10 * share)
    return {0: "under 1 in 10", 10: "over 9 in 10"}.get(tenths, f"{tenths} in 10")


def describe_alignment(alignment: AnyAlignment, subject: MetricSpec | str, who: str = "people") -> str:
    """Describe an alignment in one sentence, or return "" if it is unknown. `who` is "people" or "you"."""
    whose = "your" if who == "you" else "people's"
    if isinstance(alignment, Alignment):
        true_is_pass = isinstance(subject, str) or subject.higher_is_better
        judge_verb, yes, no = ("passes", "pass", "fail") if true_is_pass else ("says yes to", "say yes to", "say no to")
        shares = {yes: alignment.tpr, no: 1 - alignment.tnr}
        parts = [
            f"{format_tenths(share)} of what {who} {verb}" for verb, share in shares.items() if not math.isnan(share)
        ]
        return f"The judge {judge_verb} {', and '.join(parts)}." if parts else ""
    if math.isnan(alignment.agreement):
        return ""
    if isinstance(subject, str):
        return f"The judge makes {whose} choice on {format_tenths(alignment.agreement)} of the pairs."
    sentence = f"The judge gives {whose} grade to {format_tenths(alignment.agreement)} of the outputs"
    if abs(alignment.lean) < 0.05:
        return f"{sentence}, and on average is neither higher nor lower."
    return f"{sentence}, and on average is {abs(alignment.lean):.1f} {'higher' if alignment.lean > 0 else 'lower'}."
