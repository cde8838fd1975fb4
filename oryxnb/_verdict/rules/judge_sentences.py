"""The words about people's labels: the sentence for each finding of `judge_rules`, and the corrected figures."""

from oryxnb._labels.correction.alignment import FEW_LABELS, AnyAlignment
from oryxnb._labels.phrases import _in_ten, meaning, peoples_scale
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.phrases import call_of, difference_text, estimate_text, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.names import plain
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import listed
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.figures import matchup_score
from oryxnb._verdict.preferences.preference_text import score_text
from oryxnb._verdict.rules import judges as f
from oryxnb._verdict.sentences import measure_of, sentence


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
