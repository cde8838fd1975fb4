"""The sentences about what the figures show, and how far they can be trusted."""

import math

from oryxnb._metrics.measure import Measure
from oryxnb._metrics.phrases import budget_text, difference_text, estimate_text, listed_arms, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import NOT_MEASURED, count, percent
from oryxnb._ui.phrases import brief, joined, listed
from oryxnb._verdict import findings as f
from oryxnb._verdict.gate import HiddenLoss, LossIfIndependent, LossNotRuledOut
from oryxnb._verdict.preferences.figures import EVEN, MeanScore, matchup_score
from oryxnb._verdict.preferences.preference_text import score_text, span_text
from oryxnb._verdict.rules import replies, sample, unscored
from oryxnb._verdict.sentences import followable, measure_of, sentence

_MOST_REPEATS = 10


@sentence.register
def _(found: f.NotMeasured, data: ResultData) -> str:
    why = found.why or (f"nothing has filled the column {found.absent}" if found.absent else "no row has a value")
    where = f" for {data.title(found.arm)}" if found.arm else ""
    return f"{found.metric} is {NOT_MEASURED}{where}: {why.rstrip('.')}."


@sentence.register
def _(found: f.OverBudget, data: ResultData) -> str:
    measure = measure_of(data, found)
    scale, side = scale_of(measure), "under its floor" if measure.metric.higher_is_better else "over budget"
    figures = f"{estimate_text(scale, found.estimate)} against {budget_text(scale, measure.metric)}"
    return f"{data.title(found.arm)} is {side} on {found.metric}: {figures}."


@sentence.register
def _(found: f.NotDemonstrated, data: ResultData) -> str:
    measure = measure_of(data, found)
    scale, more = scale_of(measure), found.clean_cases
    told = (
        f"For {data.title(found.arm)}, {found.metric} of {budget_text(scale, measure.metric)} is not demonstrated: "
        f"{estimate_text(scale, found.estimate)}."
    )
    if more and followable(more, found.estimate.n_clusters):
        told += f" {count(more, 'more clean case')} would show it."
    return told


@sentence.register
def _(found: replies.FragileGuardrail, data: ResultData) -> str:
    measure = measure_of(data, found)
    scale = scale_of(measure)
    return (
        f"With the {count(found.rows, 'call')} that gave an unusable reply counted as failed, {data.title(found.arm)}"
        f" has {estimate_text(scale, found.estimate)} on {found.metric}, against {budget_text(scale, measure.metric)}."
    )


@sentence.register
def _(found: f.Regression, data: ResultData) -> str:
    arm, versus = data.title(found.arm), data.title(found.versus)
    if found.of_preference:
        score = matchup_score(found.comparison)
        figures = f"{percent(score.value)} where 50% is even, 95% interval {span_text(score)}"
        return f"{arm} loses to {versus} on {found.metric}, scoring {figures}."
    gap = difference_text(scale_of(measure_of(data, found)), found.comparison.difference)
    within = ", though within its budget" if found.level == "note" else ""
    return f"{arm} regresses against {versus} on {found.metric}{within}: {gap}."


def _what_is_known(found: f.Undecided, measure: Measure) -> str:
    """What would settle a difference or, where nobody could get that much data, how large it can be."""
    difference, scale = found.comparison.difference, scale_of(measure)
    cures = []
    if found.repeats and found.repeats <= _MOST_REPEATS:
        cures.append(f"{found.repeats} repeats")
    if found.more_cases and followable(found.more_cases, difference.n_clusters):
        new = f", from new values of {cluster}," if (cluster := measure.data.cluster) else ""
        cures.append(f"about {count(found.more_cases, 'more case')}{new}")
    widest = max(abs(difference.low), abs(difference.high))
    if not cures and math.isfinite(widest) and not (measure.is_rate and widest >= 1):
        where = " on the rows that were scored" * bool(measure.missing.any())
        return f"Any difference{where} is under {scale.gap_at_most(widest)}."
    if not cures:
        return "These cases are too few to say how large a difference there may be."
    cure = joined(cures, "or")
    told = f"{cure[0].upper()}{cure[1:]} would probably settle a difference this size."
    if found.detectable is None or (measure.is_rate and found.detectable >= 1):
        return told
    return f"{told} This sample could detect {scale.gap(found.detectable)}."


def _what_is_known_of_matchup(found: f.Undecided) -> str:
    score = matchup_score(found.comparison)
    if found.more_cases and followable(found.more_cases, score.cases):
        return f"About {count(found.more_cases, 'more case')} would probably settle a preference this strong."
    return f"Neither is likely to score over {percent(max(score.high, 1 - score.low))}."


@sentence.register
def _(found: f.Undecided, data: ResultData) -> str:
    on = f" on {found.metric}" if data.settings.beside else ""
    parts = [f"{data.title(found.arm)} against {data.title(found.versus)} is not settled{on}."]
    if not found.comparison.difference.spans_zero:
        test = "the sequential test" if data.facts.sequential else "Holm's adjustment for several comparisons"
        parts.append(f"Its interval excludes {'50%' if found.of_preference else 'zero'}, but it does not pass {test}.")
    known = _what_is_known_of_matchup(found) if found.of_preference else _what_is_known(found, measure_of(data, found))
    return " ".join([*parts, known])


@sentence.register
def _(found: f.FragileLead, data: ResultData) -> str:
    rows = count(found.rows, "unscored row")
    arm, versus = data.title(found.arm), data.title(found.versus)
    if found.of_preference:
        how = f"the {count(found.rows, 'unmeasured pair')} counted as lost"
    elif found.versus not in found.arms:
        how = f"its {rows} counted as failed"
    elif found.arm not in found.arms:
        how = f"the {rows} of {versus} counted as passed"
    else:
        how = f"the {rows} of both counted against it"
    return f"The lead of {arm} over {versus} disappears with {how}."


@sentence.register
def _(found: unscored.FragileBudget, data: ResultData) -> str:
    measure = measure_of(data, found)
    scale = scale_of(measure)
    return (
        f"With its {count(found.rows, 'unscored row')} counted against it, {data.title(found.arm)} has"
        f" {estimate_text(scale, found.estimate)} on {found.metric}, against {budget_text(scale, measure.metric)}."
    )


@sentence.register
def _(found: f.Saturated, data: ResultData) -> str:
    if found.lone:
        return (
            f"{found.metric} is saturated at {found.value:.0%}: these cases leave no room to improve. Add harder ones."
        )
    where = " in every arm" * (len(data.arms) > 1)
    return f"{found.metric} is {found.value:.0%}{where}, so it tells nothing apart. Check the evaluator and the cases."


@sentence.register
def _(found: f.MovedDenominator, data: ResultData) -> str:
    rows = listed([f"{data.title(arm)} {rows:,}" for arm, rows in found.rows.items()], 8)
    how = "use the cases in both"
    if found.by_output:
        how = "compare each arm's value on its own rows, since the output decides which rows count"
    return f"The denominator of {found.metric} moved between arms (rows measured: {rows}). Differences {how}."


@sentence.register
def _(found: replies.NearMiss, data: ResultData) -> str:
    shares = [f"{rows:,} of {found.failures[arm]:,} in {data.title(arm)}" for arm, rows in found.rows.items()]
    return (
        f"Some failures on {found.metric} would match but for {joined(found.causes, 'or')}: {listed(shares)}."
        " The scores stay as they are: if those should pass, tidy the output or loosen the evaluator."
    )


@sentence.register
def _(found: sample.FewClusters, data: ResultData) -> str:
    return (
        f"There {'is' if found.clusters == 1 else 'are'} only {count(found.clusters, 'value')} of {found.key}, and"
        f" intervals from fewer than {sample.FEW_CLUSTERS} clusters are rough. More of them help; more cases in each"
        " help little."
    )


@sentence.register
def _(found: sample.SharedInput, data: ResultData) -> str:
    return (
        f"{count(found.sharing, 'case')} share {count(found.texts, 'long text')} as their {found.key}. If cases on one"
        f" text rise and fall together, these intervals are too narrow: give cluster={found.key!r}."
    )


@sentence.register
def _(found: sample.ClusteredByInput, data: ResultData) -> str:
    return (
        f"Cases that share a long text as their {found.key} are taken to rise and fall together, so the intervals are"
        " clustered on it. If they are independent, give cluster=False."
    )


@sentence.register
def _(found: sample.UnboundedQuantile, data: ResultData) -> str:
    where = "" if len(found.arms) == len(data.arms) else f" in {listed_arms(data, found.arms)}"
    return (
        f"The interval of {found.metric} is open at one end{where}: it takes"
        f" {count(found.needed, 'independent case')} to bound this quantile."
    )


@sentence.register
def _(found: f.SliceRegression, data: ResultData) -> str:
    arm, versus = data.title(found.arm), data.title(found.versus)
    where = f"{found.key} = {brief(found.value)} ({count(found.difference.n_clusters, 'case')})"
    if found.of_preference:
        return f"{arm} loses to {versus} on {where}, scoring {score_text(MeanScore.of(found.difference))}."
    gap = difference_text(scale_of(measure_of(data, found)), found.difference)
    chance = "" if found.adjusted else " With this many slices, it could be chance."
    return f"{arm} regresses against {versus} on {where}: {gap}.{chance}"


@sentence.register
def _(found: f.WeakestSlices, data: ResultData) -> str:
    scale = scale_of(measure_of(data, found))
    each = [
        f"{key} = {brief(value)}, {estimate_text(scale, e)} of {count(e.n_clusters, 'case')}"
        for key, value, e in found.slices
    ]
    return f"Weakest slices of {data.title(found.arm)}: {'; '.join(each)}."


@sentence.register
def _(found: f.UnknownSlice, data: ResultData) -> str:
    return found.problem


@sentence.register
def _(found: f.Repeats, data: ResultData) -> str:
    last = len(found.pass_k)
    shown = [f"pass^{k} {percent(value)}" for k, value in enumerate(found.pass_k, 1) if k <= 4 or k == last]
    return f"In {data.title(found.arm)}, {percent(found.flip_share)} of cases flip between repeats; {', '.join(shown)}."


@sentence.register
def _(found: LossNotRuledOut, data: ResultData) -> str:
    if found.of_preference:
        loss = f"a score under {percent(EVEN - found.margin)} against {data.title(found.versus)}"
        gap = score_text(matchup_score(found.comparison))
    else:
        scale = scale_of(measure_of(data, found))
        loss, gap = (
            f"a loss of more than {scale.gap(found.margin)}",
            difference_text(scale, found.comparison.difference),
        )
    return f"For {data.title(found.arm)}, {loss} on {found.metric} is not ruled out: {gap}."


@sentence.register
def _(found: LossIfIndependent, data: ResultData) -> str:
    return (
        f"{data.title(found.arm)} regresses on {found.metric} if the cases are independent, and not clearly if those"
        f" that share their {found.key} rise and fall together. Say which: cluster=False, or cluster={found.key!r}."
    )


@sentence.register
def _(found: HiddenLoss, data: ResultData) -> str:
    if found.of_preference:
        pairs, versus = count(found.rows, "unmeasured pair"), data.title(found.versus)
        return f"{data.title(found.arm)} has {pairs} on {found.metric}, which could hide a loss to {versus}."
    rows = count(found.rows, "unscored row")
    arms = found.arms or (str(found.arm),)
    have, whose = "has" if len(arms) == 1 else "have", "" if arms == (found.arm,) else f" of {data.title(found.arm)}"
    return f"{listed_arms(data, arms)} {have} {rows} on {found.metric}, which could hide a regression{whose}."
