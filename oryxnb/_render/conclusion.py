"""The conclusion that leads a verdict: one claim, and then only what a colleague would not leave out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oryxnb._analysis.metrics.measure import Comparison, Measure
from oryxnb._analysis.metrics.result_data import ResultData
from oryxnb._analysis.preferences.figures import deciding_preference
from oryxnb._analysis.verdict import findings as f
from oryxnb._analysis.verdict import judge_rules, outputs, sample, unscored
from oryxnb._analysis.verdict.rules import Assessment
from oryxnb._render import preference_conclusion
from oryxnb._render.names import marked, plain, without_prefix
from oryxnb._render.numbers import NOT_MEASURED, count
from oryxnb._render.wording import (
    call_of,
    difference_text,
    estimate_text,
    joined,
    listed,
    listed_arms,
    obstacle,
    scale_of,
    with_marked_arms,
    with_marked_metric,
)
from oryxnb._stats.intervals import ALPHA

_CLAUSES: dict[type[f.Finding], str] = {
    f.Incomplete: "the run is incomplete",
    f.OverBudget: "{arm} breaks its budget on {metric}",
    f.FragileLead: "the lead of {arm} rests on unscored rows",
    f.Changed: "the two were scored differently",
    unscored.FragileBudget: "{arm} keeps its budget on {metric} only if its unscored rows are left out",
    outputs.EarlierErrors: "some calls of {arm} passed only when run again",
    outputs.FragileGuardrail: "{arm} keeps its floor on {metric} only if its unusable replies are left out",
    sample.PartialSet: "the cases are no random sample",
    judge_rules.UninformativeJudge: "the judge of {metric} does no better than chance",
    judge_rules.LabelsDisagree: "the labels do not bear out the judge on {arm}",
    judge_rules.CorrectedOverBudget: "by the labels, {arm} breaks its budget on {metric}",
}


def _label(measure: Measure) -> str:
    return marked(measure.metric.label)


def _clause(found: f.Finding, data: ResultData) -> str:
    found = with_marked_metric(found)
    if isinstance(found, f.NotMeasured):
        return f"{found.metric} is not measured" + (f" for {data.title(found.arm)}" if found.arm else "")
    if type(found) in _CLAUSES:
        return _CLAUSES[type(found)].format(arm=data.title(found.arm), metric=found.metric)
    return obstacle(found, data)


def in_the_way(data: ResultData, obstacles: Iterable[f.Finding]) -> str:
    """The first two of the findings that stand in the way of a claim, as clauses. Empty if there are none."""
    clauses = list(dict.fromkeys(_clause(found, data) for found in obstacles))
    more = f" ({len(clauses) - 2} more below)" if len(clauses) > 2 else ""
    return ", and ".join(clauses[:2]) + more


def ending(data: ResultData, arm: str | None, obstacles: Sequence[f.Finding]) -> str:
    """How a claim for an arm ends: with what stands in its way, or else with how its guardrails stand."""
    if obstacles:
        clauses = in_the_way(data, obstacles)
        if isinstance(obstacles[0], f.OverBudget) and obstacles[0].arm == arm:
            clauses = clauses.removeprefix(f"{data.title(arm)} ")  # It is already the subject.
        return f", but {clauses}."
    guardrails = [measure for measure in data.deciding if measure is not data.main and not measure.is_beside]
    if arm is None or not guardrails:
        return "."
    unbudgeted = [each for each in guardrails if each.metric.budget is None]
    if worse := [_label(m) for m in unbudgeted if any(c.worse and c.arm == arm for c in m.comparisons)]:
        return f", but is worse on {joined(worse)}."
    if any(each.budget_state(arm) != "held" for each in guardrails):
        return "."  # One that is not broken and not yet demonstrated has a finding of its own.
    return f", and keeps its guardrail{'s' if len(guardrails) > 1 else ''}."


def _values(measure: Measure, comparison: Comparison) -> str:
    """ "90.0% against 60.0%", unless the difference rests on fewer cases and so is not theirs."""
    scale, difference = scale_of(measure), comparison.difference
    ours, theirs = (measure.estimates[arm].value for arm in (comparison.arm, comparison.versus))
    if math.isclose(ours - theirs, difference.value, rel_tol=1e-9, abs_tol=1e-12):
        return f"{scale.bare.value(ours)} against {scale.value(theirs)}"
    return difference_text(scale, difference)


def _by(measure: Measure, comparison: Comparison) -> str:
    """ "by 30.0 points on accuracy (90.0% against 60.0%)"."""
    scale, values = scale_of(measure), _values(measure, comparison)
    if " against " not in values:
        values = f"on the {count(comparison.difference.n_clusters, 'case')} scored in both"
    return f"by {scale.gap(comparison.difference.value)} on {_label(measure)} ({values})"


def _are(data: ResultData, arms: Sequence[str]) -> str:
    return f"{listed_arms(data, arms)} {'is' if len(arms) == 1 else 'are'}"


def _scores(measure: Measure, arm: str) -> str:
    figure = estimate_text(scale_of(measure), measure.estimates[arm])
    return f"scores {figure} on {_label(measure)}"


def _passed_over(data: ResultData, arms: Sequence[str]) -> Iterator[str]:
    """Why arms with a better figure are not the ones named."""
    if arms := [arm for arm in arms if data.breaks(arm)]:
        budgets = joined(list(dict.fromkeys(_label(each) for arm in arms for each in data.breaks(arm))))
        verbs = "scores better, but breaks its" if len(arms) == 1 else "score better, but break the"
        yield f"{listed_arms(data, arms)} {verbs} budget on {budgets}."


def _to_lead_with(assessment: Assessment, comparisons: list[Comparison]) -> Comparison:
    """The largest gain that nothing blocks, else any gain, else the largest loss, else the nearest to a gain."""
    blocked = {found.arm for found in assessment.findings if found.blocks}
    if gains := [each for each in comparisons if each.better]:
        return max(gains, key=lambda each: (each.arm not in blocked, each.gain))
    if losses := [each for each in comparisons if each.worse]:
        return min(losses, key=lambda each: each.gain)
    return max(comparisons, key=lambda each: each.gain)


def _as_of_now(data: ResultData) -> ResultData:
    """Between a before and an after, an arm's own name means the arm as it is now: "v2 is better than before"."""
    pairs = data.settings.pairs
    if data.reference != "before" or not all(arm.startswith("after: ") for arm, _ in pairs):
        return data
    return data.retitled({arm: without_prefix(data.title(arm), "after: ") for arm, _ in pairs})


def _versus(data: ResultData, comparison: Comparison) -> str:
    """What an arm is compared with. In combined results that is its own earlier self, or the earlier baseline."""
    title = data.title(comparison.versus)
    if data.reference != "before" or (earlier := without_prefix(title, "before: ")) == title:
        return title
    return "before" if plain(earlier) == plain(data.title(comparison.arm)) else f"the earlier {earlier}"


def _by_versus(data: ResultData, comparisons: Iterable[Comparison]) -> dict[str, list[str]]:
    arms: dict[str, list[str]] = {}
    for each in comparisons:
        arms.setdefault(_versus(data, each), []).append(each.arm)
    return arms


def _worse_beside(data: ResultData) -> Iterator[str]:
    """The largest fall on each later entry of `metric=`."""
    for measure in (each for each in data.deciding if each.is_beside):
        if falls := sorted((each for each in measure.comparisons if each.worse), key=lambda each: each.gain):
            arm, versus = data.title(falls[0].arm), _versus(data, falls[0])
            yield f"{arm} is worse than {versus} {_by(measure, falls[0])}."


def _behind(data: ResultData, measure: Measure, leader: str, others: Sequence[str]) -> Iterator[str]:
    """The other arms that are shown to be worse than the leader, and those that are not."""
    scale = scale_of(measure)
    # The leader was picked for its figure, so every pair of arms was a chance to find a difference.
    alpha = ALPHA / math.comb(len(measure.ranked), 2)
    gaps = {arm: measure.estimator.differences(data.arms.index(leader), data.arms.index(arm))[0] for arm in others}
    behind = [arm for arm, gap in gaps.items() if gap.p < alpha and measure.metric.direction * gap.value > 0]
    if unsettled := [arm for arm in others if arm not in behind]:
        yield f"{_are(data, unsettled)} not clearly behind either."
    if behind:
        figures = [f"{data.title(arm)} ({scale.value(measure.estimates[arm].value)})" for arm in behind]
        named = joined(figures) if len(behind) <= 3 else listed(figures, 3)
        yield f"{named} {'is' if len(behind) == 1 else 'are'} clearly behind."


def _against_baseline(assessment: Assessment, measure: Measure) -> Iterator[str]:
    data, label = assessment.data, _label(measure)
    changed = [each for each in measure.comparisons if each.untested != "unchanged"]
    if not changed:
        arms = [each.arm for each in measure.comparisons]
        yield f"{_are(data, arms)} unchanged from {data.title(data.reference)}: the same code, outputs and scores."
        return
    blocking = [found for found in assessment.findings if found.blocks and found.arm not in data.settings.unchanged]
    blocking = [each for each in blocking if each.arm not in data.yardsticks or isinstance(each, outputs.EarlierErrors)]
    if not (compared := [each for each in changed if each.difference.n_clusters]):
        names = listed_arms(data, (each.arm for each in changed))
        why = f": {in_the_way(data, blocking)}" if blocking else ""
        yield f"{names} cannot be compared with {data.title(data.reference)} on {label}{why}."
        return
    lead = _to_lead_with(assessment, compared)
    arm, versus = data.title(lead.arm), _versus(data, lead)
    own = [found for found in blocking if found.arm in (None, lead.arm, lead.versus)]
    disagreeing = [found for found in blocking if isinstance(found, judge_rules.LabelsDisagree)]
    if lead.better:
        yield f"{arm} is better than {versus} {_by(measure, lead)}{ending(data, lead.arm, own)}"
    elif lead.worse:
        yield f"{arm} is worse than {versus} {_by(measure, lead)}."
    elif by_labels := next((each for each in disagreeing if each.arm == lead.arm), None):
        blocking.remove(by_labels)
        call = call_of(by_labels.corrected)
        yield f"By the labels, {arm} is {call} than {versus} on {label}, though the judge does not tell them apart."
    elif len(compared) == 1:
        yield f"{arm} is not clearly different from {versus} on {label} ({_values(measure, lead)})."
    else:
        yield f"No arm is clearly different from {data.title(data.reference)} on {label}."

    others = [each for each in compared if each is not lead]
    tempting = [each.arm for each in others if lead.better and each.gain > lead.gain and data.breaks(each.arm)]
    gains = _by_versus(data, (c for c in others if c.better and all(found.arm != c.arm for found in blocking)))
    if better := gains.pop(versus, None):
        yield f"So {'is' if len(better) == 1 else 'are'} {listed_arms(data, better)}."
    yield from (f"{_are(data, arms)} better than {other}." for other, arms in gains.items())
    yield from _passed_over(data, tempting)
    losses = _by_versus(data, (each for each in others if each.worse))
    if worse := losses.pop(versus, None):
        yield f"{_are(data, worse)} worse{' too' if lead.worse else ''}."
    yield from (f"{_are(data, arms)} worse than {other}." for other, arms in losses.items())
    yield from _worse_beside(data)
    told = own if lead.better else []
    told = told + [found for found in blocking if isinstance(found, f.OverBudget) and found.arm in tempting]
    if rest := in_the_way(data, (found for found in blocking if found not in told)):
        yield f"{'But' if not lead.significant else 'Also,'} {rest}."


def _among_equals(assessment: Assessment, measure: Measure) -> Iterator[str]:
    data, comparison, obstacles = assessment.data, measure.comparisons[0], assessment.obstacles
    leader = data.leader or comparison.arm
    arm, versus, label = data.title(comparison.arm), data.title(comparison.versus), _label(measure)
    if leader != comparison.arm:
        only = f"{data.title(leader)} is the only arm that breaks no guardrail, and {_scores(measure, leader)}"
        yield only + ending(data, None, obstacles)
    elif not comparison.difference.n_clusters:
        yield f"No winner: {arm} and {versus} have no scored cases in common."
    elif assessment.winner:
        yield f"{arm} wins, ahead of {versus} {_by(measure, comparison)}{ending(data, leader, ())}"
    elif comparison.better:
        yield f"No clean win: {arm} leads {versus} {_by(measure, comparison)}{ending(data, leader, obstacles)}"
    elif any(isinstance(found, judge_rules.LabelsDisagree) for found in obstacles):
        values = _values(measure, comparison)
        yield f"No clean win: the judge does not tell {arm} from {versus} ({values}), but the labels do."
    else:
        also = f", and {in_the_way(data, obstacles)}" if obstacles else ""
        yield f"No winner: the data cannot tell {arm} from {versus} on {label} ({_values(measure, comparison)}){also}."
        if others := [arm for arm in data.contenders if arm not in (comparison.arm, comparison.versus)]:
            yield from _behind(data, measure, leader, others)
    yield from _worse_beside(data)
    yield from _passed_over(data, measure.ranked[: measure.ranked.index(leader)])


def _on_picked_cases(assessment: Assessment, measure: Measure) -> Iterator[str]:
    """Figures only: a difference on cases that were picked is no evidence."""
    data, scale = assessment.data, scale_of(measure)
    places = [place for place, arm in enumerate(data.arms) if measure.estimates[arm].n]
    # One of several combined results may have the whole set, and its figure is to be from the picked cases too.
    shared = np.logical_and.reduce(measure.estimator.known[places])
    values = {data.arms[place]: float(measure.estimator.figure(place, shared).value[0]) for place in places}
    figures = [f"{data.title(arm)} scores {scale.value(value)}" for arm, value in values.items()]
    obstacles = [found for found in assessment.obstacles if not isinstance(found, sample.PartialSet)]
    told = joined(figures) if len(figures) <= 4 else listed(figures, 3)
    yield f"{told} on {_label(measure)}{ending(data, None, obstacles)}"
    flatters = "flatters" if data.facts.subset and data.facts.subset.how == "outcome" else "can flatter"
    aim = "name a winner" if len(figures) > 1 else "give the true figure"
    yield f"Such a set {flatters}, so only the full run can {aim}."


def _without_a_metric(assessment: Assessment) -> Iterator[str]:
    data = assessment.data
    collected = count(int((~data.errored).sum()), "output")
    obstacles = [found for found in assessment.obstacles if not isinstance(found, sample.PartialSet)]
    if scores := [each.metric.label for each in data.measures if each not in data.deciding]:
        yield f"{collected} collected, and scored on {listed(scores)}{ending(data, None, obstacles)}"
        yield f"For a verdict, say what decides, as in metric={scores[0]!r}."
    else:
        yield f"{collected} collected, with no metric to compare them on{ending(data, None, obstacles)}"


def _claim(assessment: Assessment) -> Iterator[str]:
    data, measure = assessment.data, assessment.data.main
    if preference := deciding_preference(data):
        yield from preference_conclusion.claim(assessment, preference, partial(ending, data))
    elif measure is None:
        yield from _without_a_metric(assessment)
    elif (leader := data.leader) is None:
        yield f"No result: {_label(measure)} is {NOT_MEASURED}."
    elif data.picked:
        yield from _on_picked_cases(assessment, measure)
    elif not measure.comparisons:
        yield f"{data.title(leader)} {_scores(measure, leader)}{ending(data, leader, assessment.obstacles)}"
    elif data.baseline is not None:
        yield from _against_baseline(replace(assessment, data=_as_of_now(data)), measure)
    else:
        yield from _among_equals(assessment, measure)


def _cut_off_or_refused(assessment: Assessment) -> str:
    """These come first, since they may be all that a difference in quality is."""
    told = ""
    for kind, what in ((outputs.Truncated, "cut off at the token limit"), (outputs.Refused, "refused or filtered")):
        if found := [each for each in assessment.findings if isinstance(each, kind)]:
            shares = [f"{each.rows:,} of {each.calls:,} in {assessment.data.title(each.arm)}" for each in found]
            told += f"Replies were {what}: {listed(shares, 3)}. "
    return told


def _scope(data: ResultData) -> str:
    if (subset := data.facts.subset) is None:
        return ""
    cases = count(subset.cases, "case") if subset.of is None else f"{subset.cases:,} of {count(subset.of, 'case')}"
    how = {"limit": "", "only": ", picked by name", "outcome": ", picked by outcome"}[subset.how]
    return f"On {cases}{how}: "


def unchecked(data: ResultData) -> str:
    """What stands before the conclusion of a result that is not proven current; otherwise nothing."""
    return f"Unchecked result of {data.facts.made}." if data.facts.unchecked else ""


def headline(assessment: Assessment) -> str:
    """The words that lead, with their names marked."""
    assessment = replace(assessment, data=with_marked_arms(assessment.data))
    scope, claim = _scope(assessment.data), " ".join(_claim(assessment))
    if scope and claim.startswith("No "):
        scope = scope.removesuffix(": ") + ", "
        claim = "no " + claim.removeprefix("No ")
    return _cut_off_or_refused(assessment) + scope + claim


def conclusion(assessment: Assessment) -> str:
    """The same as plain text, which has to say by itself whether it is current."""
    return " ".join(filter(None, [unchecked(assessment.data), plain(headline(assessment))]))
