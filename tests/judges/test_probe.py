from collections import Counter

import pytest
from pydantic_evals.evaluators import LLMJudge

import oryxnb as ev
from tests.support.provider import PRICE, model
from tests.support.sweeps import kinds, numbers


def judged_by(answers, **options):
    """A stored sweep of two outputs, whose judge gives each the same answers in turn."""
    asked = Counter()

    async def judge(ctx):
        asked[ctx.output] += 1
        answer = answers[(asked[ctx.output] - 2) % len(answers)]
        if isinstance(answer, Exception):
            raise answer
        return answer

    options = {"metric": ev.Metric("m", "judge"), "ignore": ["asked", "answers"], "side": ["a", "b"]} | options
    sweep = ev.Sweep(lambda n, side: side, cases=numbers(1), evaluators=[judge], **options)
    sweep.run(confirm=False)
    return sweep


def states(probe):
    return {
        name: figure["state"]
        for name, figure in probe.to_dict().items()
        if "state" in str(figure) and name != "accounting"
    }


def test_a_probe_is_billed_and_confirmed_and_then_stored(provider):
    judge = LLMJudge("It is polite.", model=model(provider.url))
    sweep = ev.Sweep(str, cases=numbers(12), evaluators=[judge], metric=ev.Metric("m", "LLMJudge"))
    with pytest.raises(ev.SetupError, match="no stored outputs"):
        sweep.probe_judge(confirm=False)
    sweep.run(confirm=False)
    with pytest.raises(ev.ConfirmationNeeded, match="50 judge calls, about"):
        sweep.probe_judge()
    probe = sweep.probe_judge(confirm=False)
    assert (probe.flip_rate.value, probe.consistency.value, probe.noise_ceiling.value) == (0, 1, 0)
    assert (probe.accounting.cost.value, probe.accounting.projected_cost.value) == pytest.approx(
        (50 * PRICE, 12 * PRICE)
    )
    assert (probe.accounting.cost.state, probe.accounting.projected_cost.state) == ("measured", "estimated")
    assert sweep.probe_judge().accounting.new_calls == 0
    assert len(provider.requests) == 62


def test_the_figures_come_from_the_same_judgements():
    probe = judged_by([0.2, 0.6]).probe_judge(repeats=4, confirm=False)
    assert (probe.relative_variability.value, probe.consistency.value) == pytest.approx((0.5, 0.5))
    assert (probe.noise_ceiling.value, probe.aggregate_sd.value) == pytest.approx((0.4, (4 * 0.04 / 3) ** 0.5))
    assert (probe.flip_rate.value, probe.flip_rate.state) == (None, "not_applicable")
    assert (probe.accounting.cost.value, probe.accounting.cost.state) == (None, "unmeasured")
    assert "unknown" in str(probe)


@pytest.mark.parametrize(
    ("answers", "repeats", "state"),
    [([True], 1, "insufficient_samples"), ([ValueError("not JSON")], 3, "failed"), (["good"], 3, "not_applicable")],
)
def test_a_missing_figure_is_never_zero(answers, repeats, state):
    probe = judged_by(answers, metric=None).probe_judge(repeats=repeats, confirm=False)
    assert set(states(probe).values()) == {state}
    assert probe.consistency.value is None


def test_failures_are_accounted_for_apart():
    probe = judged_by([True, ValueError("not JSON"), False, KeyError("x"), True]).probe_judge(confirm=False)
    took = probe.accounting
    assert (took.calls, took.succeeded, took.failed, took.unparseable, probe.flip_rate.value) == (10, 6, 4, 2, 1.0)
    assert (took.latency_s.state, took.failed_time_s.state) == ("measured", "measured")
    assert "4 of 10 judgements failed" in probe.warnings[0]


def test_the_verdict_warns_of_a_difference_within_the_judges_noise():
    sweep = judged_by([0.2, 0.6])
    assert "within_noise" not in kinds(sweep.result)
    sweep.probe_judge(confirm=False)
    assert "is within the judge's own noise (0.4)" in str(sweep.result)
