"""The sentences about a run: what was and was not measured, and what it took."""

from oryxnb._metrics.phrases import estimate_text, listed_arms, scale_of
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.numbers import count, total
from oryxnb._ui.phrases import brief, listed
from oryxnb._verdict import analyses
from oryxnb._verdict import findings as f
from oryxnb._verdict.rules import replies, sample
from oryxnb._verdict.sentences import measure_of, sentence


@sentence.register
def _(found: f.CaseCount, data: ResultData) -> str:
    told = count(found.total, "case")
    if found.scored is not None:
        told += f" ({found.scored:,} scored)"
    if data.cluster:
        told += f" in {count(data.n_clusters, 'cluster')} by {data.cluster}"
    return f"{told}, {found.repeats} repeats." if found.repeats > 1 else f"{told}."


@sentence.register
def _(found: sample.PartialSet, data: ResultData) -> str:
    subset = found.subset
    whole = "the whole set" if subset.of is None else f"all {count(subset.of, 'case')}"
    if subset.random:
        return f"A first look at a random sample. Run without limit= for {whole}; these calls are kept."
    full_run = f"Run {whole} for a verdict; these calls are kept."
    if subset.how == "only":
        return f"These cases were picked, so they are no random sample and may flatter an arm. {full_run}"
    detail = f" ({brief(subset.detail)})" if subset.detail else ""
    return (
        f"These cases were picked for how an arm did on them{detail}. Such a set flatters: failures often pass on"
        f" a second try with nothing changed, and it cannot show what a change broke. {full_run}"
    )


@sentence.register
def _(found: replies.Truncated, data: ResultData) -> str:
    return (
        f"CUT OFF: in {data.title(found.arm)}, {found.rows:,} of {count(found.calls, 'call')} had a reply that ended"
        f" at the token limit ({listed(found.cases)}). They are scored as they stand, so raise the limit before"
        " judging their quality."
    )


@sentence.register
def _(found: replies.Refused, data: ResultData) -> str:
    return (
        f"REFUSED: in {data.title(found.arm)}, the model declined or a filter stopped {found.rows:,} of"
        f" {count(found.calls, 'call')} ({listed(found.cases)}). A refusal is an answer, and is not left out."
    )


@sentence.register
def _(found: replies.EmptyAnswers, data: ResultData) -> str:
    return (
        f"EMPTY: in {data.title(found.arm)}, {found.rows:,} of {count(found.calls, 'call')} gave no answer"
        f" ({listed(found.cases)}). An empty answer is an answer, and is not left out."
    )


@sentence.register
def _(found: replies.BadReplies, data: ResultData) -> str:
    fate = "counted as wrong" if found.wrong else "left unscored"
    calls = f"{count(found.rows, 'call')} in {data.title(found.arm)}"
    return f"{calls} gave an unusable reply, {fate} ({listed(found.cases)}). First: {brief(found.first)}"


@sentence.register
def _(found: replies.EarlierErrors, data: ResultData) -> str:
    strict = estimate_text(scale_of(measure_of(data, found)), found.estimate)
    changes = ", which changes the conclusion" if found.blocks else ""
    return (
        f"{count(found.rows, 'call')} in {data.title(found.arm)} answered only when run again after an error"
        f" ({listed(found.cases)}). Counting such calls as failures gives {strict} on {found.metric}{changes}."
        " If the error means a bad answer, name it in count_as_wrong= and run with reset=True."
    )


@sentence.register
def _(found: f.NotScored, data: ResultData) -> str:
    where = f" in {listed_arms(data, found.arms)}" if len(data.arms) > 1 else ""
    return f"NOT SCORED: {count(found.calls, 'call')}{where} ({listed(found.cases)}): {brief(found.cause)}"


@sentence.register
def _(found: f.EvaluatorCrashed, data: ResultData) -> str:
    who = f"The evaluator {found.evaluator}" if found.evaluator else "An evaluator"
    return f"{who} crashed on {count(found.rows, 'row')} ({listed(found.cases)}). First: {brief(found.first)}"


@sentence.register
def _(found: f.EvaluatorDeclined, data: ResultData) -> str:
    return f"The evaluator {found.evaluator} measured nothing on {count(found.rows, 'row')}: {found.why.rstrip('.')}."


@sentence.register
def _(found: f.NoVerdict, data: ResultData) -> str:
    why = ""
    if measure_of(data, found).metric.by_people:
        why = "; people have not labelled them"
    elif found.pending:
        why = "; scoring is still due"
    elif found.skipped:
        why = "; outputs that failed a check were not judged"
    return f"No verdict for {found.metric} on {count(found.rows, 'row')} ({listed(found.cases)}){why}."


@sentence.register
def _(found: f.HeldOut, data: ResultData) -> str:
    return f"{count(len(found.cases), 'holdout case')} withheld from every arm."


@sentence.register
def _(found: f.Synthetic, data: ResultData) -> str:
    each = [
        f"{data.title(arm)} {estimate_text(scale_of(measure_of(data, found)), e)}" for arm, e in found.estimates.items()
    ]
    return f"{count(len(found.cases), 'synthetic case')}, not in the figures above" + (
        f": {', '.join(each)}." if each else "."
    )


@sentence.register
def _(found: f.Incomplete, data: ResultData) -> str:
    made = f"{found.tried:,} of {count(found.planned, 'call')} made" if found.planned else "some calls are still due"
    made = "judge calls are still due" if found.tried == found.planned else made
    cause = {"stopped": " It was stopped.", "interrupted": " It was interrupted."}.get(found.cause or "", "")
    return f"The run is incomplete: {made}.{f' {brief(found.detail)}' if found.detail else cause}"


@sentence.register
def _(found: f.Unchecked, data: ResultData) -> str:
    cause = f"oryxnb cannot read {listed(found.unread)}" if found.unread else "a library has been upgraded"
    return f"{count(found.rows, 'stored row')} may be out of date, since {cause}. A check or a run will tell."


@sentence.register
def _(found: f.MeasuredUsage, data: ResultData) -> str:
    used = found.usage
    tokens = {"input ": used.input_tokens, "output ": used.output_tokens}
    if not any(tokens.values()):
        tokens = {"": used.total_tokens}
    parts = [f"{n:,} {side}tokens" for side, n in tokens.items() if n is not None]
    priced = f" for the {used.priced_calls:,} with a price" if 0 < used.priced_calls < used.calls else ""
    cost = "cost unknown" if used.cost is None else total(used.cost) + priced
    return f"Usage, {found.what}: {', '.join([count(used.calls, 'call'), *parts, cost])}."


@sentence.register
def _(found: f.Spent, data: ResultData) -> str:
    if found.dollars < found.worth:
        return (
            f"This run paid {total(found.dollars)} of that {total(found.worth)}: the rest was replayed from the store."
        )
    return f"This run paid {total(found.dollars)} in all."


@sentence.register
def _(found: f.Analysis, data: ResultData) -> str:
    report, arm = found.report, data.title(found.report.arm)
    if report.analysis is None:
        return f"The report evaluator {report.name} failed on {arm}: {brief(report.error or '')}"
    return f"{report.analysis.get('title', report.name)} for {arm}: {brief(analyses.summary(report.analysis))}"


@sentence.register
def _(found: f.Sequential, data: ResultData) -> str:
    test = found.test
    if not test.stopped:
        return f"The sequential test did not stop the run, so differences are tested at alpha {test.final_alpha:g}."
    if not test.calls_saved:
        return f"The claim rests on a sequential test, whose evidence passed {test.threshold:g} to 1. It saved no call."
    unused = " Calls that were made past that point are stored, and not counted." * bool(test.unused_cases)
    return (
        f"Stopped early, after {test.cases:,} of {count(test.planned_cases, 'case')}, which saved "
        f"{count(test.calls_saved, 'call')}: the evidence passed {test.threshold:g} to 1. The claim rests on that "
        f"sequential test, not on the intervals, and the estimate at a stop runs high.{unused}"
    )


@sentence.register
def _(found: f.Changed, data: ResultData) -> str:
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
def _(found: f.Remark, data: ResultData) -> str:
    return found.text
