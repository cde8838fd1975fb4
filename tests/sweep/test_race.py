"""`race=True` and `stop_early=True`, in real sweeps whose outcomes are written into the cases."""

import numpy as np
import pytest
from pydantic_evals import Case

import oryxnb as ev

RATE = ev.Metric("accuracy", "output_ok")
LEAKS = ev.Metric("leaks", "output_leak", higher_is_better=False, budget=0.1)


async def target(inputs, prompt):
    ok, leak = inputs["outcomes"][prompt]
    if ok is None:
        raise ValueError("no answer")
    return {"ok": ok, "leak": leak}


def cases_with(count, leaks=None, size=1, **rates):
    """Each arm passes at its rate, or as its list says. `size` cases in a row are one document, and go alike."""
    random = np.random.default_rng(0)

    def drawn(rate):
        return rate if isinstance(rate, list) else np.repeat(random.random(count // size) < rate, size).tolist()

    each = {arm: list(zip(drawn(r), drawn((leaks or {}).get(arm, 0)), strict=True)) for arm, r in rates.items()}
    return [
        Case(
            name=f"c{n}",
            inputs={"n": n, "outcomes": {arm: list(found[n]) for arm, found in each.items()}},
            metadata={"document": n // size},
        )
        for n in range(count)
    ]


def sweep(cases, **options):
    arms = list(cases[0].inputs["outcomes"])
    defaults = {"metric": RATE, "race": "stop_early" not in options, "concurrency": 1, "prompt": arms}
    return ev.Sweep(target, cases=cases, **defaults | options)


def test_a_race_drops_worse_arms_and_turning_it_off_pays_only_for_what_was_skipped():
    cases = cases_with(120, poor=0.2, good=0.9, twin=0.9, weak=0.4)
    result = sweep(cases, concurrency=8).run(confirm=False)
    ran = result.df.groupby("arm")["case_name"].nunique().to_dict()
    assert result.dropped == {"poor": ran["poor"], "weak": ran["weak"]}
    assert ran["poor"] < 50
    assert ran["good"] == ran["twin"] == 120
    assert result.complete
    told = str(result.verdict())
    assert f"poor after {ran['poor']} cases" in told
    assert "from its own cases" in told
    assert "denominator" not in told
    assert set(result.deltas().loc[0, ["arm", "versus"]]) == {"good", "twin"}

    assert sweep(cases).plan().new_calls == 0
    for again in (sweep(cases).result, ev.EvalResult.load(result.save()), ev.load_run(result.run_id)):
        assert again.dropped == result.dropped
    whole = sweep(cases, race=False).run(confirm=False)
    assert whole.new_calls == 480 - result.new_calls
    assert sweep(cases).result.dropped == {}


def test_a_stopped_race_resumes_and_drops_the_same_arms():
    cases = cases_with(120, poor=0.2, good=0.9, weak=0.7)
    straight = sweep(cases, store="straight").run(confirm=False)
    stopped = sweep(cases, cost_per_call=1, max_cost=90).run(confirm=False)
    assert not stopped.complete
    assert list(stopped.dropped) == ["poor"]
    resumed = sweep(cases).run(confirm=False)
    assert resumed.dropped == straight.dropped
    assert stopped.new_calls + resumed.new_calls == straight.new_calls
    assert resumed.verdict().winner == "good"


def test_the_baseline_is_never_dropped():
    result = sweep(cases_with(60, prod=0.1, good=0.95, poor=0.1), baseline="prod").run(confirm=False)
    assert list(result.dropped) == ["poor"]


def test_an_arm_that_breaks_a_guardrail_or_may_knocks_out_only_those_that_break_one():
    leaks = {"leaky": 0.6, "unsure": 0.08, "worst": 0.8}
    cases = cases_with(100, leaks, leaky=1.0, unsure=1.0, safe=0.4, worst=0.1)
    assert list(sweep(cases, guardrail=LEAKS).run(confirm=False).dropped) == ["worst"]
    clean = sweep(cases_with(120, good=1.0, poor=0.3), guardrail=LEAKS).run(confirm=False)
    assert 60 < clean.dropped["poor"] < 120  # It takes that many clean cases to show a rate under 10%.


def test_an_arm_cannot_win_a_race_by_crashing_on_the_hard_cases():
    cases = cases_with(90, crashy=[True, None, None] * 30, steady=[False, True, True] * 30)
    assert "steady" not in sweep(cases, max_failure_rate=1, retries=0).run(confirm=False).dropped


@pytest.mark.parametrize("option", ["race", "stop_early"])
def test_a_few_documents_are_little_evidence_however_many_cases_they_have(option):
    cases = cases_with(120, size=10, a=[True] * 80 + [False] * 40, b=[False] * 80 + [True] * 10 + [False] * 30)
    assert sweep(cases, store="plain", **{option: True}).run(confirm=False).new_calls < 200
    assert sweep(cases, cluster="document", **{option: True}).run(confirm=False).new_calls == 240


def test_with_clusters_a_run_stops_between_them():
    result = sweep(cases_with(150, size=3, a=0.95, b=0.05), cluster="document", stop_early=True).run(confirm=False)
    test = result.facts.sequential
    assert test.stopped
    assert test.cases == result.new_calls / 2
    assert set(result.df.groupby("document").size()) == {6}
    assert result.verdict().winner == "a"


@pytest.mark.parametrize("option", ["race", "stop_early"])
@pytest.mark.parametrize(
    ("metric", "why"),
    [
        (None, "needs a metric"),
        (ev.Metric("latency", "task_duration_s", unit="s"), "is a mean"),
        (ev.Metric.f1("F1", "output_ok", "document"), "all the cases at once"),
        (ev.Metric.quantile("p95", "task_duration_s", 0.95), "all the cases at once"),
        (ev.Metric("liked", "liked_human"), "people label"),
    ],
)
def test_what_cannot_be_bet_on_is_refused_before_any_call(option, metric, why):
    with pytest.raises(ev.SetupError, match=why):
        sweep(cases_with(4, a=1.0, b=1.0), metric=metric, **{option: True})


def test_a_race_and_stopping_early_are_not_combined():
    with pytest.raises(ev.SetupError, match="Choose one"):
        sweep(cases_with(4, a=1.0, b=1.0), race=True, stop_early=True)


@pytest.mark.parametrize(
    ("metric", "why"),
    [
        (ev.Metric("score", lambda df: df["output_ok"] * 0.9), "not a pass rate"),
        (ev.Metric("when it leaks", "output_ok", where="output_leak"), "different rows in different arms"),
    ],
)
def test_what_turns_out_not_to_be_a_paired_pass_rate_runs_whole_and_says_why(metric, why):
    result = sweep(cases_with(40, {"a": 0.9, "b": 0.7}, a=1.0, b=0.0), metric=metric).run(confirm=False)
    assert result.new_calls == 80
    assert why in str(result.verdict())
