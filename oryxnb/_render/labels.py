"""The words about people's labels: the sentence for each finding of `judge_rules`, and the corrected figures."""

import math

from oryxnb._analysis.labels.alignment import FEW_LABELS, Alignment, AnyAlignment
from oryxnb._analysis.labels.corrected import ArmRate, Correction
from oryxnb._analysis.metrics.metric import MetricSpec
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.preferences.figures import matchup_score
from oryxnb._analysis.verdict import judge_rules as f
from oryxnb._analysis.verdict.findings import Finding
from oryxnb._render.names import plain
from oryxnb._render.numbers import Scale, count
from oryxnb._render.preferences import score_text
from oryxnb._render.tables import Table
from oryxnb._render.wording import call_of, difference_text, estimate_text, listed, measure_of, scale_of, sentence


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
            row.append(peoples_scale(metric).difference_with_span(gaps[arm]) if arm in gaps else "")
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


def _subject(found: Finding, data: ResultData) -> MetricSpec | str:
    """The metric that a finding is about, or else the name of its preference."""
    label = plain(str(found.metric))
    return next((metric for metric in data.settings.metrics if metric.label == label), label)


def _things(found: Finding, data: ResultData, number: int) -> str:
    return count(number, "pair" if isinstance(_subject(found, data), str) else "output")


def _figures(aligned: AnyAlignment) -> str:
    kappa, *others = (f"{name} {text}" for name, text in aligned.figures.items())
    return "; ".join([f"{kappa}, the one to read", *others])


def _kappa(aligned: AnyAlignment) -> str:
    return next(iter(aligned.figures.values()))


@sentence.register
def _(found: f.JudgeAlignment, data: ResultData) -> str:
    aligned = found.alignment
    told = f"The judge of {found.metric} against {count(aligned.n, 'label')}: {_figures(aligned)}."
    return " ".join(filter(None, [told, meaning(aligned, _subject(found, data)), *aligned.warnings]))


@sentence.register
def _(found: f.UninformativeJudge, data: ResultData) -> str:
    figures = ", ".join(f"{name} {text}" for name, text in found.alignment.figures.items())
    return (
        f"The judge of {found.metric} does no better than chance on {count(found.alignment.n, 'label')}: "
        f"{figures}. Mend the judge before reading its figures."
    )


def _by_labelling_all(chance: float) -> str:
    if not chance:
        return "Every output is labelled, so settling it takes more cases."
    more_cases = ", so more cases may be needed too" if chance < 0.5 else ""
    odds = "about " * (0.05 < chance < 0.95) + _in_ten(min(chance, 0.99))
    return f"The chance that labelling every output would settle it is {odds}{more_cases}."


@sentence.register
def _(found: f.CorrectedDifference, data: ResultData) -> str:
    if found.of_preference:
        bear = "do not bear" if isinstance(found, f.LabelsDisagree) else "bear"
        by_judge, by_people = (score_text(matchup_score(each)) for each in (found.judged, found.corrected))
        return (
            f"People's answers {bear} out the judge on {data.title(found.arm)} against {data.title(found.versus)}:"
            f" it scores {by_judge} by the judge, and {by_people} once corrected."
        )
    measure, corrected = measure_of(data, found), found.corrected
    scale = peoples_scale(measure.metric)
    told = (
        f"Corrected by labels, {data.title(found.arm)} against {data.title(corrected.versus)} on {found.metric} is "
        f"{call_of(corrected)}: {difference_text(scale, corrected.difference)}."
    )
    if isinstance(found, f.LabelsDisagree):
        claimed = scale_of(measure).difference(found.judged.difference.value)
        told += f" The judge alone has it {call_of(found.judged)}, at {claimed}."
    if found.assumed is None:
        return told
    if found.more_labels is None:
        return f"{told} {_by_labelling_all(found.chance or 0.0)}"
    return (
        f"{told} If the true difference is {scale.gap(found.assumed)}, about {count(found.more_labels, 'more label')} "
        "in each arm would have four chances in five of showing it."
    )


@sentence.register
def _(found: f.CorrectedOverBudget, data: ResultData) -> str:
    figure = estimate_text(peoples_scale(measure_of(data, found).metric), found.estimate)
    return f"Corrected by labels, {data.title(found.arm)} breaks its budget on {found.metric}: {figure}."


@sentence.register
def _(found: f.FewLabels, data: ResultData) -> str:
    lacking = listed([f"{more} more in {data.title(group)}" for group, more in found.lacking.items()])
    return f"The labels give no figure of their own for {found.metric} until there are {lacking}."


@sentence.register
def _(found: f.ChosenLabels, data: ResultData) -> str:
    labels = count(found.labels, "label")
    return f"Left out of the figures for {found.metric}: {labels} on chosen outputs, which are not a random sample."


@sentence.register
def _(found: f.RevisedLabels, data: ResultData) -> str:
    return (
        f"On {_things(found, data, found.labels)} in the sample for {found.metric}, the label was changed outside the "
        "blind queue. The latest answer counts. Looking again only where the judge disagrees flatters the judge."
    )


@sentence.register
def _(found: f.SkippedLabels, data: ResultData) -> str:
    return (
        f"People skipped {_things(found, data, found.outputs)} for {found.metric}. The labels speak for the rest,"
        " unless over a quarter of an arm was skipped."
    )


@sentence.register
def _(found: f.TiedLabels, data: ResultData) -> str:
    return (
        f"On {found.metric}, people are evenly split on {_things(found, data, found.outputs)} ({listed(found.cases)}). "
        "A tie counts as half a label each way. Settle it under Label disagreements, in the viewer."
    )


@sentence.register
def _(found: f.LabelsOnAnotherScale, data: ResultData) -> str:
    return (
        f"Left out of the figures for {found.metric}: labels on {_things(found, data, found.outputs)} that were given "
        "on another scale. They count again if the metric goes back to it."
    )


@sentence.register
def _(found: f.LabelsUnused, data: ResultData) -> str:
    return f"The labels do not correct {found.metric}. {found.reason}"


@sentence.register
def _(found: f.GappedSample, data: ResultData) -> str:
    return (
        f"The labels for {found.metric} pass over {count(found.outputs, 'new or changed output')}, so the later "
        "ones are no random sample. They count again once those are labelled, and the queue offers those first."
    )


@sentence.register
def _(found: f.UnreadableLabels, data: ResultData) -> str:
    lines = listed(list(map(str, found.lines)))
    return (
        f"The label file of {found.metric} has {count(len(found.lines), 'unreadable line')} ({lines}). The rest count."
    )


@sentence.register
def _(found: f.AnnotatorAgreement, data: ResultData) -> str:
    aligned = found.alignment
    return (
        f"On {found.metric}, {' and '.join(found.annotators)} agree on {round(aligned.agreement * aligned.n):,} of "
        f"{_things(found, data, aligned.n)}: {next(iter(aligned.figures))} {_kappa(aligned)}."
    )


@sentence.register
def _(found: f.JudgeChanged, data: ResultData) -> str:
    earlier = "the previous judge" if found.previous else "the judge that they were given under"
    told = (
        f"The judge of {found.metric} has changed since labels were given. On {count(found.now.n, 'label')}, kappa "
        f"was {_kappa(found.before)} with {earlier}, and is now {_kappa(found.now)}."
    )
    if found.fresh.n:
        told += f" On the {found.fresh.n:,} given since the change, which are a fair test, it is {_kappa(found.fresh)}."
    if found.fresh.n < FEW_LABELS:
        more = count(FEW_LABELS - found.fresh.n, "more fresh one")
        told += f" Labels that a judge was tuned against are no longer a fair test of it: give {more}."
    return told


@sentence.register
def _(found: f.WithinNoise, data: ResultData) -> str:
    scale, difference = scale_of(measure_of(data, found)), found.comparison.difference
    return (
        f"The difference between {data.title(found.arm)} and {data.title(found.comparison.versus)} on {found.metric} "
        f"({scale.gap(difference.value)}) is within the judge's own noise over {count(difference.n_clusters, 'case')} "
        f"(about {scale.gap(found.noise)}). Its interval already allows for that."
    )
