"""The conclusion that leads a verdict: one claim, and then only what a colleague would not leave out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from oryxnb._metrics.measure import Comparison, Measure
from oryxnb._metrics.phrases import call_of, estimate_text, listed_arms, scale_of, with_marked_arms
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.names import marked, plain, without_prefix
from oryxnb._ui.numbers import NOT_MEASURED, count
from oryxnb._ui.phrases import joined, listed
from oryxnb._verdict.assessment import Assessment
from oryxnb._verdict.claim_wording import MetricWords, Words, versus_title, words_for
from oryxnb._verdict.contests import Contest, by_labels, leader_of, main_contest
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.figures import PreferenceMeasure
from oryxnb._verdict.rules import judges, replies, sample
from oryxnb._verdict.rules.budgets import OverBudget


def _label(measure: Measure) -> str:
    return marked(measure.metric.label)


def _in_the_way(data: ResultData, obstacles: Iterable[Finding]) -> str:
    """The first two of the findings that stand in the way of a claim, as clauses. Empty if there are none."""
    clauses = list(dict.fromkeys(found.with_marked_metric().obstacle(data) for found in obstacles))
    more = f" ({len(clauses) - 2} more below)" if len(clauses) > 2 else ""
    return ", and ".join(clauses[:2]) + more


def _ending(data: ResultData, arm: str | None, obstacles: Sequence[Finding]) -> str:
    """How a claim for an arm ends: with what stands in its way, or else with how its guardrails stand."""
    if obstacles:
        clauses = _in_the_way(data, obstacles)
        if isinstance(obstacles[0], OverBudget) and obstacles[0].arm == arm:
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


def _verb(arms: Sequence[str], forms: tuple[str, str] = ("is", "are")) -> str:
    return forms[0] if len(arms) == 1 else forms[1]


def _are(data: ResultData, arms: Sequence[str]) -> str:
    return f"{listed_arms(data, arms)} {_verb(arms)}"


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


def _by_versus(data: ResultData, comparisons: Iterable[Comparison]) -> dict[str, list[str]]:
    arms: dict[str, list[str]] = {}
    for each in comparisons:
        arms.setdefault(versus_title(data, each), []).append(each.arm)
    return arms


def _worse_beside(data: ResultData) -> Iterator[str]:
    """The largest fall on each later entry of `metric=`."""
    for measure in (each for each in data.deciding if each.is_beside):
        if falls := sorted((each for each in measure.comparisons if each.worse), key=lambda each: each.gain):
            yield f"{MetricWords(data, measure).worse(falls[0])}."


def _behind(words: Words, top: Comparison) -> Iterator[str]:
    """The other contenders that are shown to be worse than the leader, and those that are not."""
    data, contest = words.data, words.contest
    contenders = contest.contenders if isinstance(contest, PreferenceMeasure) else data.contenders
    others = [arm for arm in contenders if arm not in (top.arm, top.versus)]
    behind = [arm for arm in others if contest.beats(top.arm, arm)]
    if unsettled := [arm for arm in others if arm not in behind and not data.breaks(arm)]:
        yield f"{_are(data, unsettled)} not clearly behind either."
    if behind:
        figures = [words.standing(arm) for arm in behind]
        named = joined(figures) if len(behind) <= 3 else listed(figures, 3)
        yield f"{named} {_verb(behind)} clearly behind."


def _other_arms(words: Words, lead: Comparison, others: list[Comparison], blocking: list[Finding]) -> Iterator[str]:
    """The other arms that are better than the baseline with nothing in their way, and those that are worse."""
    data, versus = words.data, versus_title(words.data, lead)
    gains = _by_versus(data, (c for c in others if c.better and all(found.arm != c.arm for found in blocking)))
    if better := gains.pop(versus, None):
        yield f"So {_verb(better, words.so_is)} {listed_arms(data, better)}."
    yield from (f"{_are(data, arms)} better than {other}." for other, arms in gains.items())
    yield from _passed_over(data, _tempting(data, lead, others))
    losses = _by_versus(data, (each for each in others if each.worse))
    if worse := losses.pop(versus, None):
        yield f"{listed_arms(data, worse)} {_verb(worse, words.is_worse)}{' too' if lead.worse else ''}."
    yield from (f"{_are(data, arms)} worse than {other}." for other, arms in losses.items())


def _tempting(data: ResultData, lead: Comparison, others: list[Comparison]) -> list[str]:
    """The arms that gain more than the one that is named, but break a budget."""
    return [each.arm for each in others if lead.better and each.gain > lead.gain and data.breaks(each.arm)]


def _against_baseline(assessment: Assessment, contest: Contest) -> Iterator[str]:
    data, words = assessment.data, words_for(assessment.data, contest)
    changed = [each for each in contest.comparisons if each.untested != "unchanged"]
    if not changed:
        arms = [each.arm for each in contest.comparisons]
        yield f"{_are(data, arms)} unchanged from {data.title(data.reference)}: the same code, outputs and scores."
        return
    blocking = [found for found in assessment.findings if found.blocks and found.arm not in data.settings.unchanged]
    blocking = [each for each in blocking if each.arm not in data.yardsticks or isinstance(each, replies.EarlierErrors)]
    if not (compared := [each for each in changed if each.difference.n_clusters]):
        names = listed_arms(data, (each.arm for each in changed))
        why = f": {_in_the_way(data, blocking)}" if blocking else ""
        yield f"{names} cannot be compared with {data.title(data.reference)} on {words.name}{why}."
        return
    lead = _to_lead_with(assessment, compared)
    own = [found for found in blocking if found.arm in (None, lead.arm, lead.versus)]
    told = []
    if lead.better:
        told = own
        yield words.better(lead) + _ending(data, lead.arm, own)
    elif lead.worse:
        yield f"{words.worse(lead)}."
    elif (corrected := by_labels(contest, lead)) and corrected.significant:
        told = [each for each in own if isinstance(each, judges.LabelsDisagree) and each.metric == contest.name]
        claim = f"{data.title(lead.arm)} is {call_of(corrected)} than {versus_title(data, lead)} on {words.name}"
        yield f"By {words.labels}, {claim}, though the judge does not tell them apart."
    elif len(compared) == 1:
        yield f"{words.no_difference(lead)}."
    else:
        yield f"{words.no_arm_differs()}."

    others = [each for each in compared if each is not lead]
    yield from _other_arms(words, lead, others, blocking)
    yield from _worse_beside(data)
    tempting = _tempting(data, lead, others)
    told = told + [found for found in blocking if isinstance(found, OverBudget) and found.arm in tempting]
    if rest := _in_the_way(data, (found for found in blocking if found not in told)):
        yield f"{'But' if not lead.significant else 'Also,'} {rest}."


def _among_equals(assessment: Assessment, contest: Contest, leader: str) -> Iterator[str]:
    data, top, obstacles = assessment.data, contest.comparisons[0], assessment.obstacles
    words, arm, versus = words_for(data, contest), data.title(top.arm), data.title(top.versus)
    if isinstance(contest, Measure) and leader != top.arm:
        only = f"{data.title(leader)} is the only arm that breaks no guardrail, and {_scores(contest, leader)}"
        yield only + _ending(data, None, obstacles)
    elif not top.difference.n_clusters:
        yield f"No winner: {arm} and {versus} have no scored cases in common."
    elif assessment.winner:
        yield words.wins(top) + _ending(data, leader, ())
    elif top.better:
        yield f"No clean win: {words.leads(top)}{_ending(data, leader, obstacles)}"
    elif isinstance(contest, PreferenceMeasure) and top.worse:
        why = "breaks a guardrail" if data.breaks(top.versus) else "does worse against the other arms"
        yield f"No clean win: {words.leads(top.seen_by(top.versus))}, but it {why}."
    elif (corrected := by_labels(contest, top)) and corrected.significant:
        yield f"No clean win: the judge does not tell {arm} from {versus} {words.figures(top)}, but {words.labels} do."
    else:
        also = f", and {_in_the_way(data, obstacles)}" if obstacles else ""
        yield f"No winner: {words.no_lead(top)}{also}."
        yield from _behind(words, top)
    yield from _worse_beside(data)
    if isinstance(contest, Measure):
        yield from _passed_over(data, contest.ranked[: contest.ranked.index(leader)])


def _on_picked_cases(assessment: Assessment, contest: Contest) -> Iterator[str]:
    """Figures only: a difference on cases that were picked is no evidence."""
    data = assessment.data
    obstacles = [found for found in assessment.obstacles if not isinstance(found, sample.PartialSet)]
    yield words_for(data, contest).on_picked_cases() + _ending(data, None, obstacles)
    flatters = "flatters" if data.facts.subset and data.facts.subset.how == "outcome" else "can flatter"
    is_lone = isinstance(contest, Measure) and len(contest.ranked) == 1
    yield f"Such a set {flatters}, so only the full run can {'give the true figure' if is_lone else 'name a winner'}."


def _without_a_metric(assessment: Assessment) -> Iterator[str]:
    data = assessment.data
    collected = count(int((~data.errored).sum()), "output")
    obstacles = [found for found in assessment.obstacles if not isinstance(found, sample.PartialSet)]
    if scores := [each.metric.label for each in data.measures if each not in data.deciding]:
        yield f"{collected} collected, and scored on {listed(scores)}{_ending(data, None, obstacles)}"
        yield f"For a verdict, say what decides, as in metric={scores[0]!r}."
    else:
        yield f"{collected} collected, with no metric to compare them on{_ending(data, None, obstacles)}"


def _claim(assessment: Assessment) -> Iterator[str]:
    data, leader = assessment.data, leader_of(assessment.data)
    if (contest := main_contest(data)) is None:
        yield from _without_a_metric(assessment)
    elif leader is None or (isinstance(contest, PreferenceMeasure) and not contest.is_compared):
        yield f"No result: {words_for(data, contest).name} is {NOT_MEASURED}."
    elif data.picked:
        yield from _on_picked_cases(assessment, contest)
    elif isinstance(contest, Measure) and not contest.comparisons:
        yield f"{data.title(leader)} {_scores(contest, leader)}{_ending(data, leader, assessment.obstacles)}"
    elif data.baseline is not None:
        yield from _against_baseline(replace(assessment, data=_as_of_now(data)), contest)
    else:
        yield from _among_equals(assessment, contest, leader)


def _cut_off_or_refused(assessment: Assessment) -> str:
    """These come first, since they may be all that a difference in quality is."""
    told = ""
    for kind, what in ((replies.Truncated, "cut off at the token limit"), (replies.Refused, "refused or filtered")):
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
