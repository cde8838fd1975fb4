"""The conclusion at the top of a verdict: one claim, followed by its essential caveats."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.phrases import comparison_outcome_text, estimate_text, format_arms, scale_of, with_marked_arms
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.names import mark_name, strip_marks, without_prefix
from oryxnb._ui.numbers import NOT_MEASURED, count
from oryxnb._ui.phrases import format_list, join_phrases
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.claim_wording import MetricWords, Words, versus_title, words_for
from oryxnb._verdict.contests import Contest, corrected_comparison, leader_of, main_contest
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.gains import holdout_sentences
from oryxnb._verdict.preferences.preference_measure import PreferenceMeasure
from oryxnb._verdict.rules import judges, replies, sample, tries
from oryxnb._verdict.rules.budgets import OverBudget


def _label(measure: Measure) -> str:
    return mark_name(measure.name)


def _obstacle_text(data: ResultData, obstacles: Iterable[Finding]) -> str:
    """Format the first two obstacles to a claim as clauses. Return "" if there are none."""
    clauses = list(dict.fromkeys(finding.with_marked_metric().obstacle(data) for finding in obstacles))
    more = f" ({len(clauses) - 2} more below)" if len(clauses) > 2 else ""
    return ", and ".join(clauses[:2]) + more


def _ending(data: ResultData, arm: str | None, obstacles: Sequence[Finding]) -> str:
    """Return the end of a claim about an arm: its obstacles, or else the state of its guardrails."""
    if obstacles:
        clauses = _obstacle_text(data, obstacles)
        if isinstance(obstacles[0], OverBudget) and obstacles[0].arm == arm:
            clauses = clauses.removeprefix(f"{data.title(arm)} ")  # The arm is already the subject.
        return f", but {clauses}."
    guardrails = [measure for measure in data.deciding if measure is not data.main and not measure.is_secondary]
    if arm is None or not guardrails:
        return "."
    unbudgeted = [guardrail for guardrail in guardrails if guardrail.metric.budget is None]
    if worse := [_label(m) for m in unbudgeted if any(c.worse and c.arm == arm for c in m.comparisons)]:
        return f", but is worse on {join_phrases(worse)}."
    if any(guardrail.budget_state(arm) != "held" for guardrail in guardrails):
        return "."  # A guardrail that is not yet demonstrated has a separate finding.
    return f", and keeps its guardrail{'s' if len(guardrails) > 1 else ''}."


def _verb(arms: Sequence[str], forms: tuple[str, str] = ("is", "are")) -> str:
    return forms[0] if len(arms) == 1 else forms[1]


def _arms_are(data: ResultData, arms: Sequence[str]) -> str:
    return f"{format_arms(data, arms)} {_verb(arms)}"


def _score_phrase(measure: Measure, arm: str) -> str:
    figure = estimate_text(scale_of(measure), measure.estimates[arm])
    return f"scores {figure} on {_label(measure)}"


def _describe_over_budget(data: ResultData, arms: Sequence[str]) -> Iterator[str]:
    """Explain why arms with a better score were not named."""
    if arms := [arm for arm in arms if data.broken_budgets(arm)]:
        budgets = join_phrases(
            list(dict.fromkeys(_label(measure) for arm in arms for measure in data.broken_budgets(arm)))
        )
        verbs = "scores better, but breaks its" if len(arms) == 1 else "score better, but break the"
        yield f"{format_arms(data, arms)} {verbs} budget on {budgets}."


def _may_be_luck(words: Words, lead: Comparison) -> Iterator[str]:
    """Describe a lead that would be significant on a first try."""
    yield f"{words.claim('ahead', lead)}, but {tries.which_try(words.data, lead.arm)}, and luck alone could do that."
    if advice := tries.how_to_confirm(words.data, lead.arm):
        yield advice


def _main_comparison(assessment: Assessment, comparisons: list[Comparison]) -> Comparison:
    """Pick the largest unblocked gain, else any gain, else the largest loss, else the closest to a gain."""
    blocked = {finding.arm for finding in assessment.findings if finding.blocks}
    if gains := [comparison for comparison in comparisons if comparison.better]:
        return max(gains, key=lambda comparison: (comparison.arm not in blocked, comparison.gain))
    if losses := [comparison for comparison in comparisons if comparison.worse]:
        return min(losses, key=lambda comparison: comparison.gain)
    return max(comparisons, key=lambda comparison: comparison.gain)


def _drop_after_prefix(data: ResultData) -> ResultData:
    """In a before/after comparison, drop "after: " from titles, so that it reads "v2 is better than before"."""
    pairs = data.settings.pairs
    if data.reference != "before" or not all(arm.startswith("after: ") for arm, _ in pairs):
        return data
    return data.with_titles({arm: without_prefix(data.title(arm), "after: ") for arm, _ in pairs})


def _group_by_versus(data: ResultData, comparisons: Iterable[Comparison]) -> dict[str, list[str]]:
    arms: dict[str, list[str]] = {}
    for comparison in comparisons:
        arms.setdefault(versus_title(data, comparison), []).append(comparison.arm)
    return arms


def _secondary_regressions(data: ResultData) -> Iterator[str]:
    """Describe the largest regression on each secondary metric (the later entries of `metric=`), and on a field."""
    for measure in data.deciding:
        if measure.is_secondary and (losses := [comparison for comparison in measure.comparisons if comparison.worse]):
            yield f"{MetricWords(data, measure).claim('worse', min(losses, key=lambda loss: loss.gain))}."
    lost = [(field, loss) for field in data.deciding_fields for loss in field.comparisons if loss.worse]
    if lost:
        field, largest = min(lost, key=lambda pair: pair[1].gain)
        others = [_label(other) for other, loss in lost if loss.arm == largest.arm and other is not field]
        also = f", and also on {format_list(others, 3)}" if others else ""
        is_ahead = any(c.arm == largest.arm and c.gain > 0 for c in (data.main.comparisons if data.main else ()))
        yield f"{'But ' if is_ahead else ''}{MetricWords(data, field).claim('worse', largest)}{also}."


def _describe_trailing(words: Words, top: Comparison) -> Iterator[str]:
    """Describe which of the other contenders are significantly worse than the leader, and which are not."""
    data, contest = words.data, words.contest
    contenders = contest.contenders if isinstance(contest, PreferenceMeasure) else data.contenders
    others = [arm for arm in contenders if arm not in (top.arm, top.versus)]
    behind = [arm for arm in others if contest.beats(top.arm, arm)]
    if unsettled := [arm for arm in others if arm not in behind and not data.broken_budgets(arm)]:
        yield f"{_arms_are(data, unsettled)} not clearly behind either."
    if behind:
        figures = [words.arm_behind(arm) for arm in behind]
        named = join_phrases(figures) if len(behind) <= 3 else format_list(figures, 3)
        yield f"{named} {_verb(behind)} clearly behind."


def _other_arms(words: Words, lead: Comparison, others: list[Comparison], blocking: list[Finding]) -> Iterator[str]:
    """Describe the other arms that beat the baseline with no obstacle, and the arms that are worse."""
    data, versus = words.data, versus_title(words.data, lead)
    gains = _group_by_versus(data, (c for c in others if c.better and all(f.arm != c.arm for f in blocking)))
    if better := gains.pop(versus, None):
        yield f"So {_verb(better, words.so_is)} {format_arms(data, better)}."
    yield from (f"{_arms_are(data, arms)} better than {title}." for title, arms in gains.items())
    yield from _describe_over_budget(data, _better_but_over_budget(data, lead, others))
    losses = _group_by_versus(data, (c for c in others if c.worse))
    if worse := losses.pop(versus, None):
        yield f"{format_arms(data, worse)} {_verb(worse, words.is_worse)}{' too' if lead.worse else ''}."
    yield from (f"{_arms_are(data, arms)} worse than {title}." for title, arms in losses.items())


def _better_but_over_budget(data: ResultData, lead: Comparison, others: list[Comparison]) -> list[str]:
    """Return the arms that gain more than the named arm, but break a budget."""
    return [c.arm for c in others if lead.better and c.gain > lead.gain and data.broken_budgets(c.arm)]


def _against_baseline(assessment: Assessment, contest: Contest) -> Iterator[str]:
    data, words = assessment.data, words_for(assessment.data, contest)
    changed = [comparison for comparison in contest.comparisons if comparison.untested != "unchanged"]
    if not changed:
        arms = [comparison.arm for comparison in contest.comparisons]
        yield f"{_arms_are(data, arms)} unchanged from {data.title(data.reference)}: the same code, outputs and scores."
        return
    blocking = [f for f in assessment.findings if f.blocks and f.arm not in data.settings.unchanged]
    blocking = [f for f in blocking if f.arm not in data.reference_arms or isinstance(f, replies.EarlierErrors)]
    if not (compared := [comparison for comparison in changed if comparison.difference.n_clusters]):
        names = format_arms(data, (comparison.arm for comparison in changed))
        why = f": {_obstacle_text(data, blocking)}" if blocking else ""
        yield f"{names} cannot be compared with {data.title(data.reference)} on {words.name}{why}."
        return
    lead = _main_comparison(assessment, compared)
    obstacles = [finding for finding in blocking if finding.arm in (None, lead.arm, lead.versus)]
    lucky = max((c for c in compared if c.may_be_luck), key=lambda comparison: comparison.gain, default=None)
    mentioned = []
    if lead.better:
        mentioned = obstacles
        yield words.claim("better", lead) + _ending(data, lead.arm, obstacles)
    elif lead.worse:
        yield f"{words.claim('worse', lead)}."
    elif (corrected := corrected_comparison(contest, lead)) and corrected.significant:
        mentioned = [f for f in obstacles if isinstance(f, judges.LabelsDisagree) and f.metric == contest.name]
        outcome = comparison_outcome_text(corrected)
        claim = f"{data.title(lead.arm)} is {outcome} than {versus_title(data, lead)} on {words.name}"
        yield f"By {words.labels}, {claim}, though the judge does not tell them apart."
    elif lucky:
        yield from _may_be_luck(words, lucky)
    elif len(compared) == 1:
        yield f"{words.claim('no difference', lead)}."
    else:
        yield f"{words.no_arm_differs()}."

    others = [comparison for comparison in compared if comparison is not lead]
    yield from _other_arms(words, lead, others, blocking)
    if lucky and lead.worse:
        yield from _may_be_luck(words, lucky)
    yield from _secondary_regressions(data)
    over_budget = _better_but_over_budget(data, lead, others)
    mentioned = mentioned + [f for f in blocking if isinstance(f, OverBudget) and f.arm in over_budget]
    if rest := _obstacle_text(data, (finding for finding in blocking if finding not in mentioned)):
        yield f"{'But' if not (lead.significant or lucky) else 'Also,'} {rest}."


def _without_baseline(assessment: Assessment, contest: Contest, leader: str) -> Iterator[str]:
    data, top, obstacles = assessment.data, contest.comparisons[0], assessment.obstacles
    words, arm, versus = words_for(data, contest), data.title(top.arm), data.title(top.versus)
    if isinstance(contest, Measure) and leader != top.arm:
        only = f"{data.title(leader)} is the only arm that breaks no guardrail, and {_score_phrase(contest, leader)}"
        yield only + _ending(data, None, obstacles)
    elif not top.difference.n_clusters:
        yield f"No winner: {arm} and {versus} have no scored cases in common."
    elif assessment.winner:
        yield words.claim("wins", top) + _ending(data, leader, ())
    elif top.better:
        yield f"No clean win: {words.claim('leads', top)}{_ending(data, leader, obstacles)}"
    elif isinstance(contest, PreferenceMeasure) and top.worse:
        why = "breaks a guardrail" if data.broken_budgets(top.versus) else "does worse against the other arms"
        yield f"No clean win: {words.claim('leads', top.from_side_of(top.versus))}, but it {why}."
    elif (corrected := corrected_comparison(contest, top)) and corrected.significant:
        yield f"No clean win: the judge does not tell {arm} from {versus} {words.figures(top)}, but {words.labels} do."
    elif top.may_be_luck:
        yield "No winner:"
        yield from _may_be_luck(words, top)
        if obstacles:
            yield f"Also, {_obstacle_text(data, obstacles)}."
    else:
        also = f", and {_obstacle_text(data, obstacles)}" if obstacles else ""
        yield f"No winner: {words.claim('no lead', top)}{also}."
        yield from _describe_trailing(words, top)
    yield from _secondary_regressions(data)
    if isinstance(contest, Measure):
        yield from _describe_over_budget(data, contest.ranked[: contest.ranked.index(leader)])


def _obstacles_ending(assessment: Assessment) -> str:
    """Return the end of a sentence that names no winner. A partial set is left out, as `_scope` reports it."""
    obstacles = [finding for finding in assessment.obstacles if not isinstance(finding, sample.PartialSet)]
    return _ending(assessment.data, None, obstacles)


def _on_picked_cases(assessment: Assessment, contest: Contest) -> Iterator[str]:
    """Report only the scores, since a difference on picked cases is not evidence."""
    data = assessment.data
    yield words_for(data, contest).on_picked_cases() + _obstacles_ending(assessment)
    flatters = "flatters" if data.facts.subset and data.facts.subset.how == "outcome" else "can flatter"
    one_arm = isinstance(contest, Measure) and len(contest.ranked) == 1
    yield f"Such a set {flatters}, so only the full run can {'give the true figure' if one_arm else 'name a winner'}."


def _without_a_metric(assessment: Assessment) -> Iterator[str]:
    data = assessment.data
    collected = count(int((~data.errored).sum()), "output")
    if scores := [measure.name for measure in data.measures if measure not in data.deciding]:
        yield f"{collected} collected, and scored on {format_list(scores)}{_obstacles_ending(assessment)}"
        yield f"For a verdict, say what decides, as in metric={scores[0]!r}."
    else:
        yield f"{collected} collected, with no metric to compare them on{_obstacles_ending(assessment)}"


def _claim(assessment: Assessment) -> Iterator[str]:
    data, leader = assessment.data, leader_of(assessment.data)
    if (contest := main_contest(data)) is None:
        yield from _without_a_metric(assessment)
    elif leader is None or (isinstance(contest, PreferenceMeasure) and not contest.is_compared):
        yield f"No result: {words_for(data, contest).name} is {NOT_MEASURED}."
    elif data.picked:
        yield from _on_picked_cases(assessment, contest)
    elif isinstance(contest, Measure) and not contest.comparisons:
        yield f"{data.title(leader)} {_score_phrase(contest, leader)}{_ending(data, leader, assessment.obstacles)}"
    elif data.baseline is not None:
        yield from _against_baseline(replace(assessment, data=_drop_after_prefix(data)), contest)
    else:
        yield from _without_baseline(assessment, contest, leader)


def _cut_off_or_refused(assessment: Assessment) -> str:
    """Describe truncated and refused replies. They come first, since they may explain a whole difference."""
    text = ""
    for kind, outcome in ((replies.Truncated, "cut off at the token limit"), (replies.Refused, "refused or filtered")):
        if findings := [f for f in assessment.findings if isinstance(f, kind)]:
            shares = [f"{f.rows:,} of {f.calls:,} in {assessment.data.title(f.arm)}" for f in findings]
            text += f"Replies were {outcome}: {format_list(shares, 3)}. "
    return text


def _scope(data: ResultData) -> str:
    if (subset := data.facts.subset) is None:
        return "On the holdout: " if data.facts.withheld and data.facts.withheld.uses else ""
    cases = count(subset.cases, "case") if subset.of is None else f"{subset.cases:,} of {count(subset.of, 'case')}"
    how = {"limit": "", "only": ", picked by name", "outcome": ", picked by outcome"}[subset.how]
    return f"On {cases}{how}: "


def unchecked_notice(data: ResultData) -> str:
    """Return the notice shown before the conclusion of a result that is not proven current, or ""."""
    return f"Unchecked result of {data.facts.made}." if data.facts.unchecked else ""


def headline(assessment: Assessment) -> str:
    """Return the conclusion, with arm and metric names marked for styling."""
    assessment = replace(assessment, data=with_marked_arms(assessment.data))
    scope, claim = _scope(assessment.data), " ".join([*_claim(assessment), *holdout_sentences(assessment.data)])
    if scope and claim.startswith("No "):
        scope = scope.removesuffix(": ") + ", "
        claim = "no " + claim.removeprefix("No ")
    return _cut_off_or_refused(assessment) + scope + claim


def conclusion(assessment: Assessment) -> str:
    """Return the conclusion as plain text, including the notice for an unchecked result."""
    return " ".join(filter(None, [unchecked_notice(assessment.data), strip_marks(headline(assessment))]))
