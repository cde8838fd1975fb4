"""The words about people's labels: the sentence for each finding of `judge_rules`, and the corrected figures."""

import math

from oryxnb._analysis import judge_rules as f
from oryxnb._analysis.corrected import ArmRate, Correction
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.study import Study
from oryxnb._render.numbers import Scale, count
from oryxnb._render.tables import Table
from oryxnb._render.wording import call_of, difference_text, estimate_text, listed, measure_of, scale_of, sentence

_RATE = Scale(True)


def answers(metric: MetricSpec) -> tuple[str, str]:
    """What to call true and false. Where lower is better, true is no pass."""
    return ("Pass", "Fail") if metric.higher_is_better else ("Yes", "No")


def rate_text(rate: ArmRate) -> str:
    if math.isnan(rate.estimate.value):
        return "too few labels"
    return f"{_RATE.value(rate.estimate.value)} ({_RATE.span(rate.estimate.low, rate.estimate.high)})"


def corrected_table(found: Correction) -> Table:
    gaps = {each.arm: each for each in found.comparisons}
    header = ["arm", "judge", "corrected", "labels"] + [f"against {found.measure.study.reference}"] * bool(gaps)
    rows = [
        [
            arm,
            _RATE.value(rate.observed),
            rate_text(rate) + " *" * rate.method.startswith("Rogan"),
            f"{rate.estimate.n:,}",
        ]
        + [_RATE.difference_with_span(gaps[arm].difference) if arm in gaps else ""] * bool(gaps)
        for arm, rate in found.rates.items()
    ]
    borrowed = " (* assumes that the judge errs alike on every arm)" * any(row[2].endswith("*") for row in rows)
    return Table(title=f"{found.measure.metric.label}, corrected by labels{borrowed}", header=header, rows=rows)


@sentence.register
def _(found: f.JudgeAlignment, study: Study) -> str:
    said, labels = found.alignment.figures, count(found.alignment.n, "label")
    figures = f"kappa {said['kappa']}, the one to read; TPR {said['TPR']}; TNR {said['TNR']}."
    return " ".join([f"The judge of {found.metric} against {labels}: {figures}", *found.alignment.warnings])


@sentence.register
def _(found: f.UninformativeJudge, study: Study) -> str:
    said = found.alignment.figures
    return (
        f"The judge of {found.metric} does no better than chance on {count(found.alignment.n, 'label')}: "
        f"kappa {said['kappa']}, TPR {said['TPR']}, TNR {said['TNR']}. Mend the judge before reading its figures."
    )


@sentence.register
def _(found: f.CorrectedDifference, study: Study) -> str:
    corrected, more = found.corrected, found.more_labels
    told = (
        f"Corrected by labels, {found.arm} against {corrected.versus} on {found.metric} is {call_of(corrected)}: "
        f"{difference_text(_RATE, corrected.difference)}."
    )
    if isinstance(found, f.LabelsDisagree):
        told += (
            f" The judge alone has it {call_of(found.judged)}, at {_RATE.difference(found.judged.difference.value)}."
        )
    if corrected.significant:
        return told
    if more is None:
        return f"{told} Labelling every output would not settle a difference this size: that takes more cases."
    return f"{told} About {count(more, 'more label')} in each arm would settle it."


@sentence.register
def _(found: f.CorrectedOverBudget, study: Study) -> str:
    return (
        f"Corrected by labels, {found.arm} breaks its budget on {found.metric}: {estimate_text(_RATE, found.estimate)}."
    )


@sentence.register
def _(found: f.FewLabels, study: Study) -> str:
    lacking = listed([f"{more} more in {arm}" for arm, more in found.lacking.items()])
    return f"The labels cannot check the figures for {found.metric} until there are {lacking}."


@sentence.register
def _(found: f.ChosenLabels, study: Study) -> str:
    labels = count(found.labels, "label")
    return f"Left out of the figures for {found.metric}: {labels} on chosen outputs, which are not a random sample."


@sentence.register
def _(found: f.GappedSample, study: Study) -> str:
    return (
        f"The labels for {found.metric} pass over {count(found.outputs, 'new or changed output')}, so they may "
        "no longer be a random sample. The queue offers those first."
    )


@sentence.register
def _(found: f.UnreadableLabels, study: Study) -> str:
    lines = listed(list(map(str, found.lines)))
    return (
        f"The label file of {found.metric} has {count(len(found.lines), 'unreadable line')} ({lines}). The rest count."
    )


@sentence.register
def _(found: f.AnnotatorAgreement, study: Study) -> str:
    table = found.alignment.table
    return (
        f"On {found.metric}, {' and '.join(found.annotators)} agree on {table.both + table.neither:,} of "
        f"{count(table.n, 'output')}: kappa {found.alignment.figures['kappa']}. A tie counts as no label."
    )


@sentence.register
def _(found: f.JudgeChanged, study: Study) -> str:
    return (
        f"The judge of {found.metric} has changed since {count(found.now.n, 'label')} were given. On those, kappa was "
        f"{found.before.figures['kappa']} and is now {found.now.figures['kappa']}. Labels that a judge was tuned "
        "against are no longer a fair test of it: give fresh ones."
    )


@sentence.register
def _(found: f.WithinNoise, study: Study) -> str:
    scale, comparison = scale_of(measure_of(study, found)), found.comparison
    return (
        f"The difference between {found.arm} and {comparison.versus} on {found.metric} "
        f"({scale.gap(comparison.difference.value)}) is within the judge's own noise ({scale.gap(found.ceiling)})."
    )
