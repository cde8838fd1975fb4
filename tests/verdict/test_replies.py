"""What a verdict makes of replies that were cut off, unusable or nearly right, and of cases that are only some."""

import pytest
from pydantic_evals import Case
from pydantic_evals.evaluators import MaxToolCalls

import oryxnb as ev
from oryxnb._core.run_info import RunInfo, Subset, Usage
from tests.support.sweeps import ACCURACY, correct, frame, kinds, numbers, passes


def finding(result, kind):
    return next(each for each in result.verdict().findings if each.kind == kind)


def parse(n, prompt):
    if prompt == "new" and n % 3 == 0:
        raise ValueError("not JSON")
    return 2 * n


def parsed(**options):
    options = {"evaluators": [correct], "metric": ACCURACY, "count_as_wrong": ValueError} | options
    return ev.sweep(parse, cases=numbers(60), prompt=["baseline", "new"], confirm=False, **options)


def test_an_unusable_reply_is_wrong_on_a_rate_and_unscored_for_guardrails_and_means():
    odd = ev.Metric("odd outputs", lambda df: df["output"] % 2 == 1, higher_is_better=False, budget=0.2)
    of_odd_cases = ev.Metric("odd cases", "correct", where=lambda df: df["odd"])
    result = parsed(metric=[ACCURACY, ev.Metric("size", "output"), of_odd_cases], guardrail=odd)
    for each in (result, ev.EvalResult.load(result.save())):
        new = each.summary().query("arm == 'new'")
        assert new[["n", "unscored"]].values.tolist() == [[60, 0], [40, 20], [30, 0], [40, 20]]
        assert (
            new["value"].iloc[0] == ev.rate_ci(each.df[each.df["arm"] == "new"], ACCURACY).value == pytest.approx(2 / 3)
        )
        assert each.verdict().gate().code == 1
    assert "20 calls in new gave an unusable reply, counted as wrong" in str(result)


def test_an_unusable_reply_is_a_wrong_prediction():
    recall = parsed(metric=[ev.Metric.recall("recall", positive=6), ev.Metric.f1("macro")]).summary()
    assert recall["value"].tolist() == pytest.approx([1, 0, 1, 2 / 3])


def test_unusable_replies_cannot_hide_under_a_floor_when_the_metric_is_a_mean():
    result = parsed(metric="task_duration_s", guardrail=ev.Metric("accuracy", "correct", budget=0.8))
    assert finding(result, "fragile_guardrail").arm == "new"
    assert result.verdict().gate().code != 0


def test_a_users_own_columns_are_not_taken_for_the_runs():
    df = frame(a=passes(9, 10)).assign(truncated=True, earlier_errors=3, bad_reply="yes")
    assert kinds(ev.EvalResult(df, metric=ACCURACY)) == ["case_count"]


def retried(earlier, **options):
    df = frame(baseline=passes(90, 100), new=[True] * 100).assign(earlier_errors=earlier)
    return ev.EvalResult(
        df, facts=RunInfo(added={"earlier_errors": "earlier_errors"}), **{"metric": ACCURACY} | options
    )


def test_calls_that_passed_only_on_a_later_run_hold_up_the_gate_if_the_conclusion_rests_on_them():
    many = retried([0] * 100 + [1] * 33 + [0] * 67)
    assert (many.verdict().gate().code, finding(many, "earlier_errors").estimate.value) == (3, 0.67)
    assert "but some calls of new passed only when run again" in many.verdict().conclusion
    one = retried([0] * 199 + [2])
    assert (one.verdict().gate().code, finding(one, "earlier_errors").blocks) == (0, False)
    assert retried([1] * 33 + [0] * 167).verdict().gate().code == 0


def test_running_again_until_every_call_passes_gives_no_clean_win():
    seen = set()

    def flaky(n, prompt):
        if prompt == "new" and n % 3 == 0 and n not in seen:
            seen.add(n)
            raise ValueError("not JSON")
        return 2 * n if prompt == "new" or n % 4 else 1

    options = {"evaluators": [correct], "metric": ACCURACY, "max_failure_rate": 1, "ignore": ["seen"]}
    sweep = ev.Sweep(flaky, cases=numbers(60), prompt=["old", "new"], **options)
    sweep.run(confirm=False)
    result = sweep.run(confirm=False)
    assert (result.best()[:2], result.verdict().winner, result.verdict().gate().code) == (("new", 1), None, 3)


def test_replies_that_were_cut_off_come_before_any_claim_about_quality():
    df = frame(a=passes(90, 100), b=passes(60, 100)).assign(truncated=[False] * 170 + [True] * 30)
    result = ev.EvalResult(df, metric=ACCURACY, facts=RunInfo(added={"truncated": "truncated"}))
    assert result.verdict().conclusion.startswith("Replies were cut off at the token limit: 30 of 100 in b. a wins")
    assert len(finding(result, "truncated").cases) == 30


def test_an_evaluator_that_had_nothing_to_read_says_so():
    result = ev.sweep(str, cases=numbers(2), evaluators=[MaxToolCalls(1)], metric="MaxToolCalls", confirm=False)
    assert "span" in finding(result, "not_measured").why
    assert "The evaluator MaxToolCalls measured nothing on 2 rows" in str(result)


def test_each_crashing_evaluator_counts_its_own_cases():
    def first(ctx):
        return {} if ctx.inputs > 3 else 1 / ctx.inputs // (ctx.inputs - 1) > 0

    def second(ctx):
        return 1 / (ctx.inputs - 1) // (ctx.inputs - 5) > 0

    findings = ev.sweep(str, cases=numbers(6), evaluators=[first, second], confirm=False).verdict().findings
    crashes = {found.evaluator: (found.rows, found.cases) for found in findings if found.kind == "evaluator_crashed"}
    assert crashes == {"first": (2, ("c0", "c1")), "second": (2, ("c1", "c5"))}


OUTPUTS = ["paris", "Paris\n", "```text\nParis\n```", "Rome", "Paris"]


def matched(evaluator, wrap=str):
    cases = [Case(name=f"c{n}", inputs=n, expected_output=wrap("Paris")) for n in range(5)]
    metric = ev.Metric("m", evaluator.__name__)
    return ev.sweep(lambda n: wrap(OUTPUTS[n]), cases=cases, evaluators=[evaluator], metric=metric, confirm=False)


@pytest.mark.parametrize("wrap", [str, lambda city: {"city": city, "sure": True}])
def test_an_exact_match_that_fails_on_form_alone_is_counted_and_the_scores_stay(wrap):
    result = matched(correct, wrap)
    assert finding(result, "near_miss").cases == ("c0", "c1", "c2")
    assert "on m would match but for a code fence, white space or letter case: 3 of 4 in" in str(result)
    assert result.best().value == 0.2


def test_near_misses_in_several_arms_are_one_finding():
    df = frame("output", a=["X", "y", "x"], b=["X", "X", "x"], c=["x", "y", "x"]).assign(expected="x")
    result = ev.EvalResult(df.assign(ok=df["output"] == "x"), metric="ok")
    found = finding(result, "near_miss")
    assert (kinds(result).count("near_miss"), found.arms, found.cases) == (1, ("a", "b"), ("c0", "c1"))
    assert "letter case: 1 of 2 in a, 2 of 2 in b." in str(result)


def test_a_metric_that_is_no_exact_match_has_no_near_misses():
    def capitalised(ctx):
        return ctx.output[0].isupper()

    assert "near_miss" not in kinds(matched(capitalised))


def test_a_first_look_never_reads_as_the_whole():
    sweep = ev.Sweep(
        lambda n, k: k * n, cases=numbers(200), evaluators=[correct], metric=ACCURACY, k=[2, 3], baseline="3"
    )
    verdict = sweep.run(limit=20, confirm=False).verdict()
    assert verdict.conclusion.startswith("On 20 of 200 cases: k=2 is better than k=3")
    assert verdict.gate().code == 0
    assert "all 200 cases" in verdict.gate().reasons[0]
    assert sweep.run(only=[f"c{n}" for n in range(1, 40)], confirm=False).verdict().gate().code == 3


@pytest.mark.parametrize("baseline", [None, "before"])
def test_cases_picked_by_outcome_name_no_winner_and_do_not_pass_the_gate(baseline):
    facts = RunInfo(subset=Subset(how="outcome", cases=20, of=200, detail="failures in v2"))
    df = frame(before=[False] * 20, after=passes(17, 20))
    result = ev.EvalResult.load(ev.EvalResult(df, metric=ACCURACY, baseline=baseline, facts=facts).save())
    verdict = result.verdict()
    assert (verdict.winner, verdict.gate().code, result.deltas()["significant"].any()) == (None, 3, False)
    assert "flatters" in verdict.conclusion
    assert "Run all 200 cases" in str(verdict)
    assert "better" not in str(verdict)


def test_usage_says_what_was_paid_where_requests_were_replayed():
    facts = RunInfo(new_usage=Usage(calls=4, priced_calls=4, cost=2.0), spent=0.5)
    assert "This run paid $0.50 of that $2.00" in str(ev.EvalResult(frame(a=[True] * 4), facts=facts))
