import numpy as np
import pytest

import oryxnb as ev
from oryxnb._core.run_info import RunInfo
from tests.support.sweeps import ACCURACY, frame, passes

LEAKS = ev.Metric("leaks", "leak", higher_is_better=False, budget=0.05)
FLOOR = ev.Metric("accuracy", "correct", budget=0.8)


def verdict(leaky=(), **hits):
    df = frame(**{arm: passes(n, 100) for arm, n in hits.items()})
    return ev.EvalResult(df.assign(leak=df["arm"].isin(leaky)), metric=ACCURACY, guardrail=LEAKS).verdict()


@pytest.mark.parametrize(
    ("arms", "conclusion"),
    [
        (
            {"a": 90, "b": 60},
            "a wins, ahead of b by 30.0 points on accuracy (90.0% against 60.0%), and keeps its guardrail.",
        ),
        (
            {"a": 61, "b": 60, "leaky": ["a", "b"]},
            "No winner: the data cannot tell a from b on accuracy (61.0% against 60.0%), and a breaks its budget"
            " on leaks.",
        ),
        (
            {"a": 61, "b": 60, "leaky": ["a"]},
            "b is the only arm that breaks no guardrail, and scores 60.0% (50.2% to 69.1%) on accuracy."
            " a scores better, but breaks its budget on leaks.",
        ),
        (
            {"baseline": 60, "good": 85, "eager": 95, "bad": 30, "leaky": ["eager"]},
            "good is better than baseline by 25.0 points on accuracy (85.0% against 60.0%), and keeps its guardrail."
            " eager scores better, but breaks its budget on leaks. bad is worse.",
        ),
        (
            {"baseline": 60, "eager": 95, "leaky": ["eager"]},
            "eager is better than baseline by 35.0 points on accuracy (95.0% against 60.0%), but breaks its"
            " budget on leaks.",
        ),
        (
            {"baseline": 60, "x": 61, "y": 59, "leaky": ["y"]},
            "No arm is clearly different from baseline on accuracy. But y breaks its budget on leaks.",
        ),
    ],
)
def test_the_conclusion_makes_one_claim(arms, conclusion):
    assert verdict(**arms).conclusion == conclusion


def test_an_arm_with_no_scores_cannot_be_compared_and_the_conclusion_says_why():
    result = ev.EvalResult(frame(baseline=passes(5, 10), broken=[None] * 10), metric=ACCURACY)
    assert result.verdict().conclusion == (
        "broken cannot be compared with baseline on accuracy: accuracy is not measured for broken."
    )


def test_the_cheapest_arm_is_not_the_best_if_it_breaks_the_floor():
    df = frame(tiny=passes(50, 100), small=passes(95, 100), large=passes(97, 100))
    df["cost"] = df["arm"].map({"tiny": 0.001, "small": 0.01, "large": 0.1}) * np.linspace(0.9, 1.1, 300)
    result = ev.EvalResult(df, metric="cost", guardrail=FLOOR)
    assert (result.best().arm, result.best().clean, result.verdict().winner) == ("small", True, "small")
    assert result.verdict().conclusion.endswith("tiny scores better, but breaks its budget on accuracy.")


def test_advice_that_no_one_can_follow_becomes_what_is_known():
    told = str(ev.EvalResult(frame(a=passes(501, 1000), b=[False] * 50 + passes(500, 950)), metric=ACCURACY))
    assert "Any difference is under 3 points." in told
    assert "more cases" not in told


def test_slices_that_may_be_chance_are_folded_away_and_real_ones_are_not():
    scores = passes(2, 20) + [each for n in range(9) for each in passes(16 + n % 3, 20)]
    df = frame(a=scores).assign(topic=[n // 20 for n in range(200)], shard=[n % 7 for n in range(200)])
    real, chance = (ev.EvalResult(df, metric=ACCURACY, slices=[key]).verdict() for key in ("topic", "shard"))
    assert "-  Weakest slices of a: topic = 0" in str(real)
    assert "Weakest slices" in chance.to_markdown().partition("<details>")[2]


def test_a_misspelt_slice_of_a_finished_run_costs_only_that_slice():
    df = frame(a=passes(15, 30)).assign(topic=["x"] * 15 + ["y"] * 15)
    told = str(ev.EvalResult(df, metric=ACCURACY, slices=["topik", "topic"], facts=RunInfo()))
    assert all(part in told for part in ("a scores 50.0%", "Did you mean 'topic'?", "topic = y"))


def test_terminal_escapes_are_spelt_out_and_stored_keys_blanked():
    df = frame(**{"baseline": [True] * 30, "\x1b[2Jnew": [False] * 29 + [None]})
    df["error"] = [None] * 59 + ["\x1b]0;title\x07 GET https://api.invalid/v1?apikey=hunter2hunter2"]
    result = ev.EvalResult(df, metric=ACCURACY)
    for told in (str(result), result.verdict().to_markdown(), str(result.verdict().gate()), repr(ACCURACY.on(result))):
        assert "new" in told
        assert not any(part in told for part in ("\x1b", "\x07", "hunter2"))
    assert "hunter2" in df["error"].iloc[-1]


@pytest.mark.parametrize("baseline", [None, "b"])
def test_labels_that_disagree_on_a_guardrail_make_no_claim_about_the_metric(baseline):
    df = frame(a=passes(61, 100), b=passes(60, 100))
    df = df.assign(leak=False, leak_human=(df["arm"] == "a") & (df.index % 2 == 0))
    guardrail = ev.Metric("leaks", "leak", higher_is_better=False)
    conclusion = ev.EvalResult(df, metric=ACCURACY, guardrail=guardrail, baseline=baseline).verdict().conclusion
    assert "from b on accuracy (61.0% against 60.0%)" in conclusion
    assert "the labels do not bear out the judge on a" in conclusion
