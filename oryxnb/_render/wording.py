"""Every sentence of a verdict, as plain text. The renderers escape it."""

from collections.abc import Sequence
from typing import Any

from oryxnb._analysis import findings as f
from oryxnb._analysis.grid import Difference, Estimate
from oryxnb._analysis.judgement import Doubt, Judgement
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.study import Comparison, Measure, Study
from oryxnb._render.numbers import NOT_MEASURED, Scale, count, money, percent

_NAMES_SHOWN = 5
_MESSAGE_SHOWN = 240
_STOPS = {
    "stopped": "It was stopped.",
    "interrupted": "It was interrupted.",
    "max_cost": "It reached max_cost.",
    "failure_rate": "Too many calls failed.",
    "store": "The store could not be written.",
}
_GAPS = {
    "declined": "declined to score {}",
    "skipped": "was not run on {}, by when()",
    "pending": "has yet to score {}",
}
_CHANGES = {
    "added": "only in {result}, not {versus}, and left out of the difference",
    "removed": "only in {versus}, not {result}, and left out of the difference",
    "inputs": "with different inputs in {result} and {versus}",
    "expected": "with different expected values in {result} and {versus}",
}


def scale_of(measure: Measure) -> Scale:
    return Scale(measure.is_rate, measure.metric.unit)


def listed(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def clipped(message: str) -> str:
    return message if len(message) <= _MESSAGE_SHOWN else f"{message[:_MESSAGE_SHOWN]}..."


def estimated(scale: Scale, estimate: Estimate) -> str:
    """A value with its interval."""
    if not estimate.n:
        return NOT_MEASURED
    return f"{scale.value(estimate.value)} ({scale.span(estimate.low, estimate.high)})"


def differed(scale: Scale, difference: Difference) -> str:
    """A difference with its interval."""
    if not difference.n_clusters:
        return "no case measured in both"
    return f"{scale.difference(difference.value)} ({scale.difference_span(difference.low, difference.high)})"


def reading(comparison: Comparison) -> str:
    """What a comparison shows, in a word or three."""
    return "better" if comparison.better else "worse" if comparison.worse else "no clear difference"


def beyond(metric: MetricSpec) -> str:
    return "under budget" if metric.higher_is_better else "over budget"


def sentence(finding: f.Finding, study: Study) -> str:
    """Say one finding."""
    measure = next((m for m in study.measures if m.metric.label == finding.metric), None)
    return _about_figures(finding, measure) if measure else _about_run(finding)


def _about_run(x: f.Finding) -> str:
    cases = count(len(x.cases), "case")
    match x:
        case f.Incomplete():
            done = (
                f"{x.tried:,} of {count(x.planned, 'call')} tried"
                if x.planned
                else f"{count(x.tried, 'call')} tried"
            )
            done += f", {count(x.pending, 'score')} still due" if x.pending else ""
            return f"The run is incomplete: {done}. {x.detail or _STOPS.get(x.stop or '', '')}".rstrip()
        case f.NotScored():
            others = f" (and {count(x.other_causes, 'other message')})" if x.other_causes else ""
            where = f" of {x.arm}" if x.arm else ""
            return f"NOT SCORED: {count(x.calls, 'call')}{where} failed ({listed(x.cases)}): {clipped(x.cause)}{others}"
        case f.EvaluatorCrash():
            who = f"The evaluator {x.evaluator}" if x.evaluator else "An evaluator"
            named = f" ({listed(x.cases)})" if x.cases else ""
            return f"{who} crashed on {count(x.rows, 'row')}{named}: {clipped(x.message or 'no message')}"
        case f.EvaluatorGap():
            return f"The evaluator {x.evaluator} {_GAPS[x.why].format(count(x.rows, 'row'))}."
        case f.Synthetic():
            return f"{count(len(x.cases), 'synthetic case')}, kept out of the headline."
        case f.Holdout():
            return f"{count(len(x.cases), 'holdout case')} withheld from every arm."
        case f.Sequential(stopped=True):
            return (
                f"Stopped early: a sequential test was decided after {x.read:,} of {count(x.planned, 'case')},"
                f" saving {count(x.calls_saved, 'call')}. The claim rests on that test, not on the intervals,"
                " and a difference estimated at such a stop tends to run high."
            )
        case f.Sequential():
            return (
                f"The sequential test did not stop the run, so differences are tested at {x.final_alpha:g}."
            )
        case f.Spent():
            return f"Usage of {x.arm or x.group}: {_usage(x)}."
        case f.Analysis(error=str(error)):
            return f"The report evaluator {x.name} failed on {x.arm}: {clipped(error)}"
        case f.Analysis():
            return f"{(x.analysis or {}).get('title', x.name)} for {x.arm}: {_analysis(x.analysis or {})}."
        case f.Changed(what="scorers"):
            return f"Scorers differ between {x.versus} and {x.result}, which can move the figures: {listed(x.scorers)}."
        case f.Changed():
            return f"{cases} {_CHANGES[x.what].format(result=x.result, versus=x.versus)}: {listed(x.cases)}."
        case f.Note():
            return f"Untracked, so an edit would go unnoticed: {x.note}" if x.untracked else x.note
        case Doubt(why="no_metric"):
            return "There is no metric or guardrail to gate on."
        case Doubt():
            return "A margin needs a metric, a baseline and another arm."
    raise TypeError(f"No wording for {type(x).__name__}.")


def _usage(x: f.Spent) -> str:
    usage = x.usage
    tokens = [(usage.input_tokens, "tokens in"), (usage.output_tokens, "tokens out")]
    known = [f"{n:,} {what}" for n, what in tokens if n is not None]
    if not known and x.total_tokens is not None:
        known = [count(x.total_tokens, "token")]
    cost = "cost unknown" if usage.cost is None else money(usage.cost)
    if usage.cost is not None and usage.priced_calls < usage.calls:
        cost += f" for the {usage.priced_calls:,} with a known price"
    return ", ".join([count(usage.calls, "call"), *known, cost])


def _analysis(analysis: dict[str, Any]) -> str:
    if "value" in analysis:
        return Scale(False, analysis.get("unit")).value(float(analysis["value"]))
    curves = [
        curve["name"] + ("" if curve.get("auc") is None else f" (AUC {curve['auc']:.3f})")
        for curve in analysis.get("curves", ())
    ]
    return f"curves for {listed(curves)}, with their points in to_dict()" if curves else "see its table"


def _about_figures(x: f.Finding, measure: Measure) -> str:
    scale, label = scale_of(measure), x.metric
    match x:
        case f.NoVerdict(unknown_where=True):
            return (
                f"{count(x.rows, 'row')} left out of {label}, with no value for its where: {listed(x.cases)}."
            )
        case f.NoVerdict():
            return f"{count(x.rows, 'row')} with no verdict on {label}, left out of it: {listed(x.cases)}."
        case f.NotMeasured():
            why = f"nothing has filled the column {x.absent}" if x.absent else "no eligible row has a value"
            return f"{label} is {NOT_MEASURED}{f' for {x.arm}' if x.arm else ''}: {why}."
        case f.Budget():
            limit = (
                f"a {'floor' if measure.metric.higher_is_better else 'ceiling'} of {scale.budget(x.budget)}"
            )
            figures = f"{estimated(scale, x.estimate)} against {limit}"
            if x.state == "broken":
                return f"{x.arm} is {beyond(measure.metric)} on {label}: {figures}."
            cure = f" {count(x.clean_cases, 'more clean case')} would show it" if x.clean_cases else ""
            cure += f" ({x.clean_cases + x.estimate.n_clusters:,} in all)." if x.clean_cases else ""
            return f"{x.arm} is inside budget on {label}, but that is not demonstrated: {figures}.{cure}"
        case f.Regression():
            return f"{x.arm} is worse than {x.comparison.versus} on {label}: {differed(scale, x.comparison.difference)}."
        case f.Fragile():
            worst = "failures" if measure.is_rate else "the worst value seen"
            return (
                f"The lead of {x.arm} disappears if its {count(x.rows, 'unscored row')} count as {worst}:"
                f" {differed(scale, x.comparison.difference)}."
            )
        case f.Unsettled():
            return _unsettled(x, measure)
        case f.Saturated():
            arms = len(measure.ranked)
            if x.value == measure.metric.higher_is_better:
                return f"{label} is saturated at {x.value:.0%}{' in every arm' if arms > 1 else ''}. Add harder cases."
            return f"{label} is {x.value:.0%}{' in every arm' if arms > 1 else ''}. Check the evaluator and the cases."
        case f.MovedDenominator():
            rows = ", ".join(f"{arm} {n:,}" for arm, n in x.rows.items())
            return f"The denominator of {label} moved: the arms were measured on different rows ({rows})."
        case f.JudgeNoise():
            return (
                f"The gap between {x.arm} and {x.comparison.versus} is within the judge's noise ceiling"
                f" of {scale.gap(x.ceiling)}."
            )
        case f.Synthetic():
            figures = "; ".join(f"{arm} {estimated(scale, e)}" for arm, e in x.estimates.items())
            return (
                f"{count(len(x.cases), 'synthetic case')}, kept out of the headline, on {label}: {figures}."
            )
        case f.Reliability():
            powers = ", ".join(
                f"pass^{k} {percent(p)}" for k, p in enumerate(x.pass_k, 1) if k <= 5 or k == len(x.pass_k)
            )
            flips = f"{len(x.cases):,} of {count(x.repeated, 'case')} ({percent(len(x.cases) / x.repeated)})"
            return f"{x.arm} flips between repeats on {flips}; {powers}."
        case f.WeakSlices():
            slices = "; ".join(
                f"{r.key}={r.value} {estimated(scale, r.estimate)}, {count(r.estimate.n_clusters, 'case')}"
                for r in x.rows
            )
            return f"Weakest slices of {x.arm}: {slices}."
        case f.SliceRegression(row=row) if row.difference:
            doubt = "" if x.significant else " Among this many slices, that could be chance."
            return (
                f"{x.arm} {'regresses' if x.significant else 'may regress'} against {row.versus} on {row.key}={row.value}:"
                f" {differed(scale, row.difference)} over {count(row.difference.n_clusters, 'case')}.{doubt}"
            )
        case Doubt(why="margin"):
            return f"{x.arm} could be worse on {label} by {scale.gap(x.bound)}; the margin is {scale.gap(x.margin)}."
        case Doubt(why="unpaired"):
            return f"No case was measured on {label} in both {x.arm} and the baseline."
        case Doubt():
            return f"{x.arm} regresses on {label} if its unscored rows count as failures."
    raise TypeError(f"No wording for {type(x).__name__}.")


def _unsettled(x: f.Unsettled, measure: Measure) -> str:
    difference, parts = x.comparison.difference, [f"{x.arm} against {x.comparison.versus} is not settled."]
    if not difference.spans_zero:
        test = (
            "the sequential test" if measure.study.facts.sequential else "Holm's adjustment for several arms"
        )
        parts.append(f"The interval excludes zero, but the difference does not pass {test}.")
    if x.more_cases and difference.spans_zero:
        cases = count(x.more_cases, "more case")
        cure = f"{x.repeats:,} repeats, or {cases}," if x.repeats else cases
        parts.append(f"About {cure} would settle a gap of this size.")
    if x.detectable is None or (measure.is_rate and x.detectable > 1):
        parts.append(
            f"With {count(difference.n_clusters, 'paired case')}, little can be detected. Add cases."
        )
    else:
        parts.append(
            f"These {difference.n_clusters:,} cases can detect about {scale_of(measure).gap(x.detectable)}."
        )
    return " ".join(parts)


def _objection(x: f.Finding, study: Study) -> str:
    match x:
        case f.Incomplete():
            return "the run is incomplete"
        case f.Budget():
            metric = next(metric for metric in study.settings.judged if metric.label == x.metric)
            return f"{x.arm} is {beyond(metric)} on {x.metric}"
        case f.NotMeasured():
            return f"{x.metric} is {NOT_MEASURED}" + (f" for {x.arm}" if x.arm else "")
        case f.Fragile():
            return f"the lead of {x.arm} rests on unscored rows"
        case f.Regression():
            return f"{x.arm} is worse on {x.metric}"
    return sentence(x, study).rstrip(".")


def headline(judgement: Judgement) -> str:
    """The conclusion, in one sentence."""
    study, main, leader = judgement.study, judgement.study.main, judgement.leader
    objections = [x for x in judgement.findings if x.severity == "serious"]
    if main is None:
        lead = f"{count(int((~study.errored).sum()), 'output')} collected, with no metric to judge them by"
    elif leader is None:
        lead = f"{main.metric.label} is {NOT_MEASURED}, so there is no verdict"
        objections = [x for x in objections if isinstance(x, f.Incomplete)]
    else:
        scale, label = scale_of(main), main.metric.label
        if judgement.outcome == "baseline":
            if len(main.comparisons) == 1 and (only := main.comparisons[0]).difference.n_clusters:
                relation = (
                    f"is {reading(only)} than" if only.significant else "shows no clear difference from"
                )
                lead = f"{only.arm} {relation} {only.versus} on {label}: {differed(scale, only.difference)}"
            else:
                each = ", ".join(_against(c, scale) for c in main.comparisons)
                lead = f"Against {study.baseline} on {label}, {each}"
            objections = [x for x in objections if x.metric != label or isinstance(x, f.Budget | f.Fragile)]
        elif not main.comparisons:
            start = "No winner: only " if judgement.outcome == "no_winner" else ""
            lead = f"{start}{leader} scores {estimated(scale, main.estimates[leader])} on {label}"
        else:
            top, objections = main.comparisons[0], list(judgement.blockers)
            gap = differed(scale, top.difference)
            lead = {
                "winner": f"{leader} wins on {label}: {gap} against {top.versus}",
                "not_clean": f"No clean win: {leader} leads {top.versus} on {label}, {gap}",
                "no_winner": f"No winner: {leader} and {top.versus} cannot be told apart on {label}, {gap}",
            }[judgement.outcome]
    said = [_objection(x, study) for x in objections[:2]]
    joint = ", but " if main and any(c.better for c in main.comparisons) else "; "
    return f"{lead}{joint if said else ''}{' and '.join(said)}."


def _against(comparison: Comparison, scale: Scale) -> str:
    if not comparison.difference.n_clusters:
        return f"{comparison.arm} is {NOT_MEASURED}"
    verb = "is" if comparison.significant else "shows"
    return f"{comparison.arm} {verb} {reading(comparison)} ({scale.difference(comparison.difference.value)})"


def definition(metric: MetricSpec) -> list[str]:
    """A metric in words."""
    what = metric.column if isinstance(metric.column, str) else "its function"
    rows = "every row"
    if isinstance(where := metric.where, str):
        rows = f"the rows where {where.removeprefix('~')} is {'false' if where.startswith('~') else 'true'}"
    elif where is not None:
        rows = "the rows that a function selects"
    kind = (
        f"The mean of {what}, in {metric.unit},"
        if metric.unit
        else f"How often {what} is true (or its mean, for scores),"
    )
    lines = [f"{kind} over {rows}.", f"{'Higher' if metric.higher_is_better else 'Lower'} is better."]
    if metric.budget is not None:
        limit = Scale(looks_like_rate(metric), metric.unit).budget(metric.budget)
        lines.append(f"The budget is at {'least' if metric.higher_is_better else 'most'} {limit}.")
    if metric.coverage:
        lines.append(f"Its coverage, {metric.coverage.label}, is shown first.")
    return [*lines, "A missing value is left out, never counted as a failure."]


def looks_like_rate(metric: MetricSpec) -> bool:
    """The best guess before there is any data."""
    return metric.unit is None and 0 <= (metric.budget or 0) <= 1
