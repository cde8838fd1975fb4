"""The sentence for each finding, and the conclusion. `labels` adds those about judges."""

import json
from collections.abc import Sequence
from functools import singledispatch

from oryxnb._analysis import findings as f
from oryxnb._analysis.gate import HiddenLoss, LossNotRuledOut
from oryxnb._analysis.grid import Difference, Estimate
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.rules import Judgement
from oryxnb._analysis.study import Comparison, Measure, Study
from oryxnb._render.numbers import NOT_MEASURED, Scale, count, money, percent

_NAMED = 5


def scale_of(measure: Measure) -> Scale:
    return Scale(measure.is_rate, measure.metric.unit)


def measure_of(study: Study, found: f.Finding) -> Measure:
    return next(measure for measure in study.measures if measure.metric.label == found.metric)


def listed(names: Sequence[str], most: int = _NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def brief(message: str) -> str:
    line = " ".join(message.split())
    return line if len(line) <= 200 else f"{line[:200]}..."


def estimate_text(scale: Scale, estimate: Estimate) -> str:
    if not estimate.n:
        return NOT_MEASURED
    return f"{scale.value(estimate.value)} ({scale.span(estimate.low, estimate.high)})"


def difference_text(scale: Scale, difference: Difference) -> str:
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
def sentence(found: f.Finding, study: Study) -> str:
    """A finding in words."""
    raise NotImplementedError(type(found))


@sentence.register
def _(found: f.CaseCount, study: Study) -> str:
    scored = "" if found.scored is None else f" ({found.scored:,} scored)"
    return f"{count(found.total, 'case')}{scored}" + (f", {found.repeats} repeats" if found.repeats > 1 else "") + "."


@sentence.register
def _(found: f.NotScored, study: Study) -> str:
    where = f" in {listed(found.arms)}" if len(study.arms) > 1 else ""
    return f"NOT SCORED: {count(found.calls, 'call')}{where} ({listed(found.cases)}): {brief(found.cause)}"


@sentence.register
def _(found: f.EvaluatorCrashed, study: Study) -> str:
    who = f"The evaluator {found.evaluator}" if found.evaluator else "An evaluator"
    return f"{who} crashed on {count(found.rows, 'row')} ({listed(found.cases)}). First: {brief(found.first)}"


@sentence.register
def _(found: f.NoVerdict, study: Study) -> str:
    why = "; scoring is still due" if found.pending else "; outputs that failed a check were not judged" * found.skipped
    why = "; people have not labelled them" if measure_of(study, found).metric.by_people else why
    return f"No verdict for {found.metric} on {count(found.rows, 'row')} ({listed(found.cases)}){why}."


@sentence.register
def _(found: f.HeldOut, study: Study) -> str:
    return f"{count(len(found.cases), 'holdout case')} withheld from every arm."


@sentence.register
def _(found: f.Synthetic, study: Study) -> str:
    each = [f"{arm} {estimate_text(scale_of(measure_of(study, found)), e)}" for arm, e in found.estimates.items()]
    return f"{count(len(found.cases), 'synthetic case')}, not in the figures above" + (
        f": {', '.join(each)}." if each else "."
    )


@sentence.register
def _(found: f.Incomplete, study: Study) -> str:
    made = f"{found.tried:,} of {count(found.planned, 'call')} made" if found.planned else "some calls are still due"
    made = "judge calls are still due" if found.tried == found.planned else made
    cause = {"stopped": " It was stopped.", "interrupted": " It was interrupted."}.get(found.cause or "", "")
    return f"The run is incomplete: {made}.{f' {brief(found.detail)}' if found.detail else cause}"


@sentence.register
def _(found: f.NotMeasured, study: Study) -> str:
    why = f"nothing has filled the column {found.absent}" if found.absent else "no row has a value"
    return f"{found.metric} is {NOT_MEASURED}{f' for {found.arm}' if found.arm else ''}: {why}."


@sentence.register
def _(found: f.OverBudget, study: Study) -> str:
    measure = measure_of(study, found)
    scale, side = scale_of(measure), "under its floor" if measure.metric.higher_is_better else "over budget"
    figures = f"{estimate_text(scale, found.estimate)} against {budget_text(scale, measure.metric)}"
    return f"{found.arm} is {side} on {found.metric}: {figures}."


@sentence.register
def _(found: f.NotDemonstrated, study: Study) -> str:
    measure = measure_of(study, found)
    scale, fix = (
        scale_of(measure),
        f" {count(found.clean_cases, 'more clean case')} would show it." if found.clean_cases else "",
    )
    return (
        f"For {found.arm}, {found.metric} of {budget_text(scale, measure.metric)} is not demonstrated: "
        f"{estimate_text(scale, found.estimate)}.{fix}"
    )


@sentence.register
def _(found: f.Regression, study: Study) -> str:
    gap = difference_text(scale_of(measure_of(study, found)), found.comparison.difference)
    return f"{found.arm} regresses against {found.comparison.versus} on {found.metric}: {gap}."


@sentence.register
def _(found: f.Undecided, study: Study) -> str:
    measure, comparison = measure_of(study, found), found.comparison
    parts = [f"{found.arm} against {comparison.versus} is not settled."]
    if not comparison.difference.spans_zero:
        test = "the sequential test" if study.facts.sequential else "Holm's adjustment for several comparisons"
        parts.append(f"Its interval excludes zero, but it does not pass {test}.")
    if found.more_cases:
        more = count(found.more_cases, "more case")
        cure = f"{found.repeats:,} repeats, or about {more}," if found.repeats else f"About {more}"
        parts.append(f"{cure} would settle a difference this size.")
    if found.detectable is None or (measure.is_rate and found.detectable >= 1):
        return " ".join([*parts, "These cases are too few, or too alike, to say what they could detect."])
    return " ".join([*parts, f"This sample could detect {scale_of(measure).gap(found.detectable)}."])


@sentence.register
def _(found: f.FragileLead, study: Study) -> str:
    rows = count(found.rows, "unscored row")
    return f"The lead of {found.arm} over {found.versus} disappears with its {rows} counted as failed."


@sentence.register
def _(found: f.Saturated, study: Study) -> str:
    if found.lone:
        return (
            f"{found.metric} is saturated at {found.value:.0%}: these cases leave no room to improve. Add harder ones."
        )
    where = " in every arm" * (len(study.arms) > 1)
    return f"{found.metric} is {found.value:.0%}{where}, so it tells nothing apart. Check the evaluator and the cases."


@sentence.register
def _(found: f.MovedDenominator, study: Study) -> str:
    rows = ", ".join(f"{arm} {rows:,}" for arm, rows in found.rows.items())
    return (
        f"The denominator of {found.metric} moved between arms (rows measured: {rows}). "
        "Differences use the cases in both."
    )


@sentence.register
def _(found: f.SliceRegression, study: Study) -> str:
    gap = difference_text(scale_of(measure_of(study, found)), found.difference)
    chance = "" if found.adjusted else " With this many slices, it could be chance."
    where = f"{found.key} = {brief(found.value)} ({count(found.difference.n_clusters, 'case')})"
    return f"{found.arm} regresses against {found.versus} on {where}: {gap}.{chance}"


@sentence.register
def _(found: f.WeakestSlices, study: Study) -> str:
    scale = scale_of(measure_of(study, found))
    each = [
        f"{key} = {brief(value)}, {estimate_text(scale, e)} of {count(e.n_clusters, 'case')}"
        for key, value, e in found.slices
    ]
    return f"Weakest slices of {found.arm}: {'; '.join(each)}."


@sentence.register
def _(found: f.Repeats, study: Study) -> str:
    last = len(found.pass_k)
    shown = [f"pass^{k} {percent(value)}" for k, value in enumerate(found.pass_k, 1) if k <= 4 or k == last]
    return f"In {found.arm}, {percent(found.flip_share)} of cases flip between repeats; {', '.join(shown)}."


@sentence.register
def _(found: f.MeasuredUsage, study: Study) -> str:
    used = found.usage
    tokens = {"input ": used.input_tokens, "output ": used.output_tokens}
    parts = [
        f"{n:,} {side}tokens"
        for side, n in (tokens if any(tokens.values()) else {"": used.total_tokens}).items()
        if n is not None
    ]
    priced = f" for the {used.priced_calls:,} with a price" if 0 < used.priced_calls < used.calls else ""
    cost = "cost unknown" if used.cost is None else money(used.cost) + priced
    return f"Usage, {found.what}: {', '.join([count(used.calls, 'call'), *parts, cost])}."


@sentence.register
def _(found: f.Analysis, study: Study) -> str:
    report = found.report
    if report.analysis is None:
        return f"The report evaluator {report.name} failed on {report.arm}: {brief(report.error or '')}"
    told = {k: v for k, v in report.analysis.items() if k not in ("type", "title", "description") and v is not None}
    figures = (
        f"{told['value']:g} {told.get('unit', '')}".strip() if "value" in told else json.dumps(told, ensure_ascii=False)
    )
    return f"{report.analysis.get('title', report.name)} for {report.arm}: {brief(figures)}"


@sentence.register
def _(found: f.Sequential, study: Study) -> str:
    test = found.test
    if not test.stopped:
        return f"The sequential test did not stop the run, so differences are tested at alpha {test.final_alpha:g}."
    return (
        f"Stopped early, after {test.cases:,} of {count(test.planned_cases, 'case')}, which saved "
        f"{count(test.calls_saved, 'call')}: the evidence passed {test.threshold:g} to 1. The claim rests on that "
        "sequential test, not on the intervals, and the estimate at a stop runs high."
    )


@sentence.register
def _(found: f.Changed, study: Study) -> str:
    change, cases = found.change, count(len(found.change.names), "case")
    what = {
        "added": f"has {cases} that {change.versus} lacks, left out of the differences",
        "removed": f"lacks {cases} of {change.versus}, left out of the differences",
        "inputs": f"has other inputs than {change.versus} in {cases}",
        "expected": f"has other expected values than {change.versus} in {cases}",
        "scorers": f"and {change.versus} were scored differently, which can move the figures. Scorers that differ",
    }[change.what]
    return f"{change.result} {what}: {listed(change.names)}."


@sentence.register
def _(found: f.Remark, study: Study) -> str:
    return found.text


@sentence.register
def _(found: LossNotRuledOut, study: Study) -> str:
    scale = scale_of(measure_of(study, found))
    gap = difference_text(scale, found.comparison.difference)
    return f"For {found.arm}, a loss of more than {scale.gap(found.margin)} on {found.metric} is not ruled out: {gap}."


@sentence.register
def _(found: HiddenLoss, study: Study) -> str:
    return f"{found.arm} has {count(found.rows, 'unscored row')} on {found.metric}, which could hide a regression."


def call_of(comparison: Comparison) -> str:
    """A comparison's outcome in a word or two."""
    if not comparison.difference.n_clusters:
        return "no cases in common"
    return "better" if comparison.better else "worse" if comparison.worse else "not settled"


def _obstacle(found: f.Finding) -> str:
    reasons = {
        "incomplete": "the run is incomplete",
        "not_measured": f"{found.metric} is not measured{f' for {found.arm}' if found.arm else ''}",
        "over_budget": f"{found.arm} breaks its budget on {found.metric}",
        "fragile_lead": f"the lead of {found.arm} rests on unscored rows",
        "uninformative_judge": f"the judge of {found.metric} does no better than chance",
        "labels_disagree": f"the labels do not bear out the judge on {found.arm}",
        "corrected_over_budget": f"by the labels, {found.arm} breaks its budget on {found.metric}",
    }
    return reasons.get(found.kind, found.kind.replace("_", " "))


def _both(obstacles: list[str]) -> str:
    return ", and ".join(obstacles[:2]) + f" ({len(obstacles) - 2} more below)" * (len(obstacles) > 2)


def _against_baseline(judgement: Judgement, measure: Measure) -> str:
    scale, study = scale_of(measure), judgement.study

    def told(comparison: Comparison) -> str:
        if not comparison.difference.n_clusters:
            return f"{comparison.arm} cannot be compared"
        state = call_of(comparison) if comparison.significant else "not clearly different"
        return f"{comparison.arm} is {state} ({scale.difference(comparison.difference.value)})"

    comparisons = measure.comparisons
    if len(comparisons) <= 3:
        said = ", ".join(map(told, comparisons))
    else:
        better, worse = sum(c.better for c in comparisons), sum(c.worse for c in comparisons)
        said = f"of {len(comparisons)} arms {better} did better and {worse} worse"
    buts = [_obstacle(found) for found in judgement.findings if found.blocks and found.arm not in study.yardsticks]
    against = f"{study.reference}, arm by arm," if study.settings.pairs else study.reference
    return f"Against {against} on {measure.metric.label}, {said}" + (f"; but {_both(buts)}." if buts else ".")


def conclusion(judgement: Judgement) -> str:
    """The one sentence that leads."""
    study, measure = judgement.study, judgement.study.main
    buts = _both([_obstacle(found) for found in judgement.obstacles])
    but = f", but {buts}." if buts else "."
    if measure is None:
        outputs = count(int((~study.errored).sum()), "output")
        return f"{outputs} collected, with no metric to compare them on{but}"
    label, scale = measure.metric.label, scale_of(measure)
    if not measure.ranked:
        return f"No result: {label} is {NOT_MEASURED}."
    leader = measure.ranked[0]
    if not measure.comparisons:
        return f"{leader} scores {estimate_text(scale, measure.estimates[leader])} on {label}{but}"
    if study.baseline is not None:
        return _against_baseline(judgement, measure)
    comparison = measure.comparisons[0]
    if not comparison.difference.n_clusters:
        return f"No winner: {leader} and {comparison.versus} have no scored cases in common."
    gap = difference_text(scale, comparison.difference)
    if judgement.winner:
        return f"{leader} wins on {label}, ahead of {comparison.versus} ({gap})."
    if comparison.better:
        return f"No clean win: {leader} leads {comparison.versus} on {label} ({gap}){but}"
    if any(found.kind == "labels_disagree" for found in judgement.obstacles):
        return f"No clean win: the judge does not tell {leader} from {comparison.versus} ({gap}), but the labels do."
    return f"No winner: the data does not show {leader} to be better than {comparison.versus} on {label} ({gap})."
