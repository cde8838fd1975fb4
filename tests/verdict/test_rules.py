import json

import numpy as np
import pandas as pd
import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import ConfusionMatrixEvaluator, EqualsExpected, ReportEvaluator

import oryxnb as ev
from tests.support.sweeps import ACCURACY, frame, kinds, passes

CLEAR = {"a": passes(90, 100), "b": passes(60, 100)}
LEAKS = ev.Metric("leaks", "leak", higher_is_better=False, budget=0.05)


def result(df, **options):
    return ev.EvalResult(df, **{"metric": ACCURACY} | options)


def finding(found, kind):
    return next(each for each in found.verdict().findings if each.kind == kind)


def test_a_metric_selects_computes_and_counts_what_is_missing():
    df = frame(a=[True, None, False, True, True]).assign(urgent=[False, False, False, True, None])
    metric = ev.Metric("m", "correct", where="~urgent")
    assert metric.eligible(df)["case_name"].tolist() == ["c0", "c1", "c2"]
    assert (metric.unmeasured(df), metric.compute(df)) == (1, (0.5, 2, 1))


def test_a_gap_stays_a_gap_through_a_function():
    metric = ev.Metric("m", lambda df: df["score"] > 0.5)
    assert metric.compute(frame("score", a=[0.9, None, 0.2])) == (0.5, 2, 1)


def test_a_mean_is_shown_in_its_unit_and_lower_can_be_better():
    df = frame("s", slow=[3.2 + n / 100 for n in range(-10, 11)], fast=[1.0 + n / 50 for n in range(-10, 11)])
    found = result(df, metric=ev.Metric("latency", "s", unit="s", higher_is_better=False))
    assert (found.best().arm, found.best().clean) == ("fast", True)
    assert "3.2 s" in str(found)
    assert "320" not in str(found)


def test_a_misspelt_column_or_slice_suggests_the_nearest():
    with pytest.raises(ev.ColumnError, match="Did you mean 'correct'"):
        result(frame(**CLEAR), metric=ev.Metric("m", "corect"))
    with pytest.raises(ev.ColumnError, match="Did you mean 'topic'"):
        result(frame(**CLEAR).assign(topic="x"), slices=["topik"])


def test_a_column_whose_evaluator_always_crashed_is_not_measured():
    def leak(ctx):
        raise KeyError("text")

    found = ev.sweep(str, cases=[{"n": 1}], evaluators=[leak], guardrail=LEAKS, confirm=False)
    assert "leaks is NOT MEASURED" in str(found)
    assert "The evaluator leak crashed on 1 row" in str(found)


def test_a_coverage_is_shown_first():
    metric = ev.Metric("accuracy", "correct", where="answered", coverage=ev.Metric("answered", "answered"))
    summary = result(frame(a=passes(2, 4)).assign(answered=passes(3, 4)), metric=metric).summary()
    assert summary[["metric", "n"]].values.tolist() == [["answered", 4], ["accuracy", 3]]


def test_a_clear_lead_wins():
    found = result(frame(**CLEAR))
    assert found.verdict().winner == "a"
    assert found.deltas().iloc[0][["arm", "versus", "significant"]].tolist() == ["a", "b", True]


def test_an_interval_across_zero_gives_no_winner_and_says_what_would_settle_it():
    found = result(frame(a=passes(13, 20), b=passes(10, 20)))
    undecided, variance = finding(found, "undecided"), np.var(passes(3, 20), ddof=1)
    assert (found.verdict().winner, found.best().arm, found.best().clean) == (None, "a", False)
    assert undecided.more_cases == ev.cases_needed(0.15, variance) - 20
    assert undecided.detectable == pytest.approx((1 + np.sqrt(1 + 7.85 * variance * 20)) / 20, abs=1e-3)
    assert undecided.repeats is None


def test_more_repeats_are_advised_where_repeats_are_the_noise():
    draws = np.random.default_rng(3).random((2, 60, 2))
    found = result(frame(a=(draws[0] < 0.58).tolist(), b=(draws[1] < 0.5).tolist()))
    assert finding(found, "undecided").repeats > 2


def test_a_baseline_gives_holm_adjusted_differences_and_no_winner():
    df = frame(baseline=passes(50, 100), near=passes(56, 100), same=passes(50, 100), far=passes(90, 100))
    found, raw = result(df), ev.delta_ci(df, ACCURACY, "near", "baseline")
    deltas = found.deltas().set_index("arm")
    assert (found.baseline, found.verdict().winner) == ("baseline", None)
    assert deltas["significant"].to_dict() == {"near": False, "same": False, "far": True}
    assert deltas["p"]["near"] == pytest.approx(2 * raw.p)
    assert "Its interval excludes zero, but it does not pass Holm's adjustment" in str(found)


@pytest.mark.parametrize(
    ("leak", "kind", "winner"),
    [
        (passes(9, 100), "over_budget", None),
        ([None] * 100, "not_measured", None),
        (passes(3, 100), "not_demonstrated", "a"),
    ],
)
def test_the_leaders_guardrail_decides_whether_its_win_is_clean(leak, kind, winner):
    found = result(frame(**CLEAR).assign(leak=leak + [False] * 100), guardrail=LEAKS)
    assert (finding(found, kind).arm, found.verdict().winner) == ("a", winner)


def test_a_rise_within_a_held_budget_is_a_note_and_an_interval_too_narrow_to_write_is_left_out():
    df = frame(baseline=passes(60, 100), new=passes(90, 100))
    df["cost"] = np.repeat([0.001, 0.0042], 100) + np.arange(200) % 3 * 1e-6

    def capped(budget):
        return result(df, guardrail=ev.Metric("cost", "cost", higher_is_better=False, unit="$", budget=budget))

    assert [finding(capped(budget), "regression").level for budget in (0.01, 0.002)] == ["note", "warning"]
    assert "-  new regresses against baseline on cost, though within its budget: +$0.0032.\n" in str(capped(0.01))
    assert "over budget on cost: $0.0042 against at most $0.002." in str(capped(0.002))
    assert "$0.0042 to" not in str(capped(0.002))
    assert capped(0.01).verdict().gate().code == 1


def test_showing_a_rate_under_five_percent_takes_89_clean_cases():
    def guarded(cases):
        return ev.EvalResult(frame("leak", a=[False] * cases), guardrail=LEAKS)

    assert finding(guarded(12), "not_demonstrated").clean_cases == 89 - 12
    assert [kinds(guarded(88)), kinds(guarded(89))] == [["case_count", "not_demonstrated"], ["case_count"]]


def test_a_lead_that_rests_on_unscored_rows_is_no_clean_win():
    found = result(frame(a=[True] * 60 + [None] * 40, b=passes(40, 60) + [True] * 40))
    assert {"fragile_lead", "moved_denominator", "no_verdict"} <= set(kinds(found))
    assert str(found).startswith("No clean win")


def test_an_incomplete_run_is_no_clean_win():
    options = {"evaluators": [lambda ctx: ctx.output], "metric": ev.Metric("m", "output"), "good": [True, False]}
    cases = [{"n": n} for n in range(50)]
    found = ev.sweep(lambda _, good: good, cases=cases, cost_per_call=1, max_cost=60, confirm=False, **options)
    assert found.deltas()["significant"][0]
    assert found.verdict().winner is None
    assert "60 of 100 calls made" in str(found)


def test_saturation_is_flagged():
    assert "is 0% in every arm" in str(result(frame(a=[False] * 9, b=[False] * 9)))
    assert "saturated at 100%" in str(result(frame(a=[True] * 9)))
    assert "saturated" not in kinds(result(frame(a=[True] * 9, b=passes(8, 9))))


def test_synthetic_cases_stand_beside_the_headline():
    found = result(frame(a=passes(6, 10)).assign(synthetic=passes(4, 10)))
    assert found.summary().iloc[0][["value", "n_cases"]].tolist() == [pytest.approx(1 / 3), 6]
    assert "4 synthetic cases, not in the figures above: a 100.0%" in str(found)


def test_weakest_slices_are_those_below_the_arms_own_rate_and_may_be_an_input_field():
    found = result(frame(a=passes(15, 30)).assign(input_lang=["en"] * 10 + ["de"] * 10 + ["es"] * 10), slices=["lang"])
    assert [(value, estimate.n) for _, value, estimate in finding(found, "weakest_slices").slices] == [("es", 10)]


def test_repeats_give_the_flip_share_and_pass_k():
    found = finding(result(frame(a=[[True, True], [True, False], [False, False], [True]])), "repeats")
    assert (found.flip_share, *found.pass_k) == pytest.approx((1 / 3, 2.5 / 4, 1 / 3))


def test_usage_is_read_from_the_conventional_columns_only():
    df = frame(**CLEAR).assign(tokens=7, price=1.0, total_tokens=5, cost=0.01)
    assert "Usage, all calls: 200 calls, 1,000 tokens, $2.00." in str(result(df))
    assert kinds(result(df.drop(columns=["total_tokens", "cost"]))) == ["case_count"]


def test_reports_from_pydantic_evals_keep_their_failures_repeats_and_analyses():
    class Broken(ReportEvaluator):
        def evaluate(self, ctx):
            raise RuntimeError("no table")

    cases = [Case(name=f"c{n}", inputs=n, expected_output=str(n)) for n in range(4)]
    dataset = Dataset(
        name="d", cases=cases, evaluators=[EqualsExpected()], report_evaluators=[ConfusionMatrixEvaluator(), Broken()]
    )
    tasks = {"sound": str, "shaky": lambda n: str(n * n // n)}
    reports = {arm: dataset.evaluate_sync(task, repeat=2, progress=False) for arm, task in tasks.items()}
    found = ev.EvalResult.from_reports(reports, metric=ev.Metric("m", "EqualsExpected"))
    assert found.summary()[["n", "n_cases", "unscored"]].values.tolist() == [[8, 4, 0], [6, 3, 2]]
    for told in (
        "NOT SCORED: 2 calls in shaky (c0)",
        "Confusion Matrix for sound\n  expected \\ predicted  0  1  2  3\n  0                     2  0  0  0",
        "Broken failed on sound",
    ):
        assert told in str(found)


@pytest.mark.parametrize(
    ("arms", "margin", "code"),
    [
        ({"new": passes(30, 100)}, None, 1),
        ({"new": passes(58, 100)}, None, 0),
        ({"new": passes(58, 100)}, 0.02, 1),
        ({"new": passes(58, 100)}, 0.1, 0),
        ({"new": [None] * 100}, None, 3),
        ({"new": [None] * 40 + passes(20, 60)}, None, 3),
    ],
)
def test_the_gate(arms, margin, code):
    verdict = result(frame(baseline=passes(60, 100), **arms)).verdict()
    assert verdict.gate(margin).code == code
    if code:
        with pytest.raises(AssertionError, match="The gate"):
            verdict.assert_ok(margin=margin)
    else:
        verdict.assert_ok(margin=margin)


def test_a_gate_with_nothing_to_hold_a_result_to_says_so():
    with pytest.warns(UserWarning, match="no baseline"):
        result(frame(**CLEAR)).verdict().assert_ok()


def test_to_dict_is_strict_json_even_where_nothing_was_measured():
    df = pd.concat([frame(a=[None, None]), frame(b=[True])]).assign(s=[1.5, 2.5, 3.5])
    data = result(df, guardrail=ev.Metric("time", "s")).verdict().to_dict()
    assert json.loads(json.dumps(data, allow_nan=False))["summary"][0]["value"] is None
