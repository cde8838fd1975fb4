"""The cheapest arm that is good enough."""

import math

import pytest

import oryxnb as ev
from oryxnb._core.run_info import RunInfo
from tests.support.sweeps import ACCURACY, frame, passes

LEAKS = ev.Metric("leaks", "leak", higher_is_better=False, budget=0.05)
COSTS = {"large": 0.009, "medium": 0.003, "small": 0.001, "wasteful": 0.02}


def priced(leaky=None, costs=COSTS, facts=None, metric=ACCURACY, **arms):
    df = frame(**arms)
    df = df.assign(cost=df["arm"].map(costs), leak=df["arm"] == leaky, task_duration_s=df["arm"].str.len())
    return ev.EvalResult(df, metric=metric, guardrail=LEAKS, facts=facts)


def ladder(**options):
    rates = {"large": 540, "medium": 537, "small": 480, "wasteful": 500}
    return priced(**{arm: passes(hits, 600) for arm, hits in rates.items()}, **options)


def test_the_cheapest_arm_is_the_one_shown_to_be_within_the_margin():
    found = ladder().tradeoff()
    assert found.conclusion == "medium is within 2 points of large, at a third of the cost."
    assert found.df.columns.tolist() == ["arm", "value", "low", "high", "against", "frontier"]
    assert found.df["against"].tolist() == pytest.approx(list(COSTS.values()))
    assert found.df["frontier"].tolist() == [True, True, True, False]
    assert [ladder().tradeoff(margin=m).cheapest for m in (0, 0.02, 0.15)] == ["large", "medium", "small"]
    assert "medium 89.5%" in found.chart().description


def test_a_close_value_from_few_cases_is_not_shown_to_be_good_enough():
    found = priced(large=passes(46, 50), small=passes(45, 50)).tradeoff(margin=0.05)
    assert found.cheapest == "large"
    assert found.conclusion.startswith(
        "No arm with lower cost is shown to be within 5 points of large: small, at a ninth"
    )


def test_an_arm_that_breaks_a_guardrail_is_neither_chosen_nor_the_one_to_match():
    assert ladder(leaky="medium").tradeoff().cheapest == "large"
    found = ladder(leaky="large").tradeoff()
    assert found.cheapest == "medium"
    assert "large is over budget on leaks" in str(found)
    assert priced(leaky="large", large=passes(5, 9)).tradeoff().cheapest is None


def test_unscored_rows_do_not_make_a_cheap_arm_look_good():
    assert priced(large=[True] * 600, small=[True] * 500 + [None] * 100).tradeoff().cheapest == "large"


def test_an_unknown_cost_is_never_zero():
    found = ladder(costs={"large": 0.009, "small": 0.001, "wasteful": 0.02}).tradeoff()
    assert found.cheapest == "large"
    assert math.isnan(found.df["against"][1])
    assert not found.df["frontier"][1]
    assert "The cost of medium is unknown" in str(found)
    with pytest.raises(ev.SetupError, match="No call has a measured cost"):
        ladder(costs={}).tradeoff()


def test_an_incomplete_run_allows_no_choice():
    found = ladder(facts=RunInfo(complete=False)).tradeoff()
    assert found.cheapest is None
    assert "incomplete" in found.conclusion


def test_the_price_may_be_latency_any_column_or_a_quantile():
    result = ladder()
    assert result.tradeoff("latency").conclusion.endswith("large has both the best accuracy and the lowest latency.")
    slowest = ev.Metric.quantile("p95", "task_duration_s", 0.95)
    for against in ("latency", "task_duration_s", slowest):
        assert result.tradeoff(against).df["against"].tolist() == [5, 6, 5, 8]
    with pytest.raises(ev.ColumnError, match="Did you mean 'cost'"):
        result.tradeoff("costs")
    with pytest.raises(ev.SetupError, match=r"Write two points as 0\.02"):
        result.tradeoff(margin=2)


def test_where_lower_is_better_the_margin_runs_the_other_way():
    errors = ev.Metric("errors", lambda df: ~df["correct"], higher_is_better=False)
    found = ladder(metric=errors).tradeoff()
    assert found.cheapest == "medium"
    assert found.df["frontier"].tolist() == [True, True, True, False]


def test_a_cost_that_few_of_an_arms_calls_have_is_unknown():
    df = frame(a=[True] * 40, b=[True] * 40).assign(cost=[0.001] + [0.02] * 39 + [0.002] + [None] * 39)
    tradeoff = ev.EvalResult(df, metric="correct").tradeoff()
    assert (tradeoff.cheapest, tradeoff.df["against"].isna().tolist()) == ("a", [False, True])
