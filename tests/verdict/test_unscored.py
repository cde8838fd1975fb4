"""Unscored rows count against a claim, whichever arm has them."""

import pandas as pd
import pytest

import oryxnb as ev
from tests.support.sweeps import ACCURACY, correct, frame, kinds, numbers, passes


def failing(df, **cases):
    """The frame with a provider's error on these cases of each arm."""
    down = [int(case[1:]) in cases.get(arm, ()) for arm, case in zip(df["arm"], df["case_name"], strict=True)]
    scores = {name: df[name].astype("boolean").mask(down) for name in ("correct", "leaked") if name in df}
    return df.assign(**scores, error=["Overloaded" if each else None for each in down])


def priced(**down):
    df = frame(large=passes(460, 500), small=passes(420, 500))
    return ev.EvalResult(failing(df.assign(cost=df["arm"].map({"large": 9, "small": 1})), **down), metric=ACCURACY)


@pytest.mark.parametrize("down", [range(0, 500, 6), range(420, 460), range(421, 460), range(500)])
def test_errors_on_the_best_arm_leave_no_arm_to_choose(down):
    assert priced().tradeoff().cheapest == "large"
    choice = priced(large=down).tradeoff()
    assert choice.cheapest is None
    assert choice.conclusion.startswith("No arm can be chosen yet. ")


def test_errors_that_could_not_change_the_choice_do_not_stop_it():
    assert priced(large=range(3), small=range(3, 6)).tradeoff().cheapest == "large"
    assert priced(large=range(3)).tradeoff(margin=0.15).cheapest == "small"


def test_errors_on_the_baseline_hide_no_regression_from_the_gate():
    df = frame(baseline=passes(90, 100), new=passes(75, 100))
    assert ev.EvalResult(df, metric=ACCURACY).verdict().gate().code == 1
    outcome = ev.EvalResult(failing(df, baseline=range(75, 90)), metric=ACCURACY).verdict().gate()
    assert outcome.code == 3
    assert "baseline has 15 unscored rows on accuracy, which could hide a regression of new" in str(outcome)


@pytest.mark.parametrize("arm", ["baseline", "new"])
def test_a_margin_is_shown_only_with_unscored_rows_against_it(arm):
    df = frame(baseline=passes(360, 400), new=passes(360, 400))
    down = range(360, 364) if arm == "baseline" else range(4)
    assert ev.EvalResult(df, metric=ACCURACY).verdict().gate(margin=0.015).code == 0
    assert ev.EvalResult(failing(df, **{arm: down}), metric=ACCURACY).verdict().gate(margin=0.015).code == 3


def test_cases_that_no_arm_could_answer_favour_neither():
    df = failing(frame(baseline=passes(80, 100), new=passes(80, 100)), baseline=range(20), new=range(20))
    assert ev.EvalResult(df, metric=ACCURACY).verdict().gate().code == 0


def test_unscored_rows_hide_no_broken_guardrail():
    df = frame(baseline=passes(80, 100), new=passes(80, 100)).assign(leaked=False)
    leaks = ev.Metric("leaks", "leaked", higher_is_better=False, budget=0.02)
    result = ev.EvalResult(failing(df, new=range(95, 100)), metric=ACCURACY, guardrail=leaks)
    assert (result.verdict().gate().code, "fragile_budget" in kinds(result)) == (3, True)
    assert "new keeps its budget on leaks only if its unscored rows are left out" in result.verdict().conclusion


@pytest.mark.parametrize(("seconds", "code"), [(30.0, 3), (0.01, 0)])
def test_a_call_that_timed_out_counts_against_a_budget_on_latency(seconds, code):
    df = failing(frame(baseline=passes(80, 100), new=passes(80, 100)), baseline=range(90, 100), new=range(90, 100))
    df["task_duration_s"] = pd.Series(0.1, df.index).mask(df["error"].notna(), seconds)
    p95 = ev.Metric.quantile("p95", "task_duration_s", 0.95, budget=2)
    assert ev.EvalResult(df, metric=ACCURACY, guardrail=p95).verdict().gate().code == code


def test_a_lead_over_a_rival_that_errored_is_no_win():
    df = frame(a=passes(90, 100), b=passes(80, 100))
    assert ev.EvalResult(df, metric=ACCURACY).verdict().winner == "a"
    result = ev.EvalResult(failing(df, b=range(90, 100)), metric=ACCURACY)
    assert result.verdict().winner is None
    assert "with the 10 unscored rows of b counted as passed" in str(result)


def test_a_third_arm_that_errored_on_its_easy_cases_stands_in_the_way():
    df = frame(a=passes(90, 100), b=passes(70, 100), c=passes(88, 100))
    result = ev.EvalResult(failing(df, c=range(65)), metric=ACCURACY)
    assert result.deltas()[["arm", "versus", "significant"]].to_numpy().tolist() == [["a", "b", True]]
    assert result.verdict().winner is None


def flaky(n, side):
    """The two are equal. `b` is down on the cases that only it would pass."""
    if side == "b" and n % 4 == 0:
        raise ConnectionError("down")
    return 2 * n if n % 4 == (1 if side == "a" else 0) or n % 4 == 2 else -1


@pytest.mark.parametrize("option", ["race", "stop_early"])
def test_a_providers_errors_neither_drop_an_arm_nor_stop_a_run(option):
    options = {"evaluators": [correct], "metric": ACCURACY, "retries": 0, "max_failure_rate": 1, option: True}
    result = ev.sweep(flaky, cases=numbers(160), side=["a", "b"], confirm=False, **options)
    assert (result.dropped, len(result.df), result.verdict().winner) == ({}, 320, None)


def test_errors_on_the_baseline_hide_no_loss_of_a_preference():
    def target(n, side):
        return 1 / 0 if side == "baseline" and n < 15 else f"{side if n < 15 else ''} {n}"

    judge = ev.prefer(lambda inputs, first, second: "tie")
    result = ev.sweep(
        target, cases=numbers(80), evaluators=[judge], side=["baseline", "new"], max_failure_rate=1, confirm=False
    )
    assert result.verdict().gate().code == 3


def test_an_arm_that_the_labels_put_far_behind_is_not_good_enough():
    cases = pd.DataFrame({"case_name": range(400), "ok": True})
    labels = {"large": [True] * 19 + [False], "small": [True] * 17 + [False] * 3}
    arms = (cases.assign(arm=arm, cost=len(arm) + (arm == "large"), ok_human=pd.Series(labels[arm])) for arm in labels)
    df = pd.concat(arms).assign(ok=lambda df: df["ok_human"].ne(False) | (df["case_name"] < 19))
    assert ev.EvalResult(df.drop(columns="ok_human"), metric="ok").tradeoff().cheapest == "small"
    assert ev.EvalResult(df, metric="ok").tradeoff().cheapest == "large"
