"""People's labels in words: corrected figures, and what a judge's agreement means."""

import math

from oryxnb._labels.correction.alignment import Alignment, AnyAlignment
from oryxnb._labels.correction.corrected import ArmRate, Correction
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.phrases import difference_with_span, scale_of
from oryxnb._ui.numbers import Scale
from oryxnb._ui.tables import Table


def peoples_scale(metric: MetricSpec) -> Scale:
    return Scale(False, metric.unit) if metric.scale else Scale(True)


def rate_text(rate: ArmRate) -> str:
    if math.isnan(rate.estimate.value):
        return "too few labels"
    scale = peoples_scale(rate.metric)
    return f"{scale.value(rate.estimate.value)} ({scale.span(rate.estimate.low, rate.estimate.high)})"


def corrected_table(found: Correction) -> Table:
    metric, gaps = found.measure.metric, {each.arm: each.difference for each in found.comparisons}
    header, rows = ["arm", "judge", "corrected", "labels"], []
    title = f"{metric.label}, corrected by labels"
    if metric.scale:
        title += f" from {metric.scale[0]} to {metric.scale[1]}"
    if any(rate.method.startswith("Rogan") for rate in found.rates.values()):
        title += " (* assumes that the judge errs alike on every arm)"
    for arm, rate in found.rates.items():
        mark = " *" if rate.method.startswith("Rogan") else ""
        row = [arm, scale_of(found.measure).value(rate.observed), rate_text(rate) + mark, f"{rate.estimate.n:,}"]
        if gaps:
            row.append(difference_with_span(peoples_scale(metric), gaps[arm]) if arm in gaps else "")
        rows.append(row)
    if gaps:
        header.append(f"against {found.measure.data.reference}")
    return Table(title=title, header=header, rows=rows)


def _in_ten(share: float) -> str:
    if share in (0, 1):
        return "all" if share else "none"
    tenths = round(10 * share)
    return {0: "under 1 in 10", 10: "over 9 in 10"}.get(tenths, f"{tenths} in 10")


def meaning(aligned: AnyAlignment, subject: MetricSpec | str, who: str = "people") -> str:
    """What the figures say, in plain words. `who` is "people" or "you". Empty where they say nothing."""
    whose = "your" if who == "you" else "people's"
    if isinstance(aligned, Alignment):
        passes = isinstance(subject, str) or subject.higher_is_better
        does, yes, no = ("passes", "pass", "fail") if passes else ("says yes to", "say yes to", "say no to")
        shares = {yes: aligned.tpr, no: 1 - aligned.tnr}
        parts = [f"{_in_ten(share)} of what {who} {verb}" for verb, share in shares.items() if not math.isnan(share)]
        return f"The judge {does} {', and '.join(parts)}." if parts else ""
    if math.isnan(aligned.agreement):
        return ""
    if isinstance(subject, str):
        return f"The judge makes {whose} choice on {_in_ten(aligned.agreement)} of the pairs."
    told = f"The judge gives {whose} grade to {_in_ten(aligned.agreement)} of the outputs"
    if abs(aligned.lean) < 0.05:
        return f"{told}, and on average is neither higher nor lower."
    return f"{told}, and on average is {abs(aligned.lean):.1f} {'higher' if aligned.lean > 0 else 'lower'}."
