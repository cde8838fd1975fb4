import asyncio
from collections import Counter

import pytest
from pydantic_evals.evaluators import LLMJudge

import oryxnb as ev
from oryxnb._engine.plan.approval import ANY_WORK
from oryxnb._sweep.probe.judge_probe import Probe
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
    assert "is within the judge's own noise over 1 case (about 0.31)" in str(sweep.result)


def coin_judged(gap):
    """The judge is right about 200 cases, until it is asked again: then it alternates."""
    asked = Counter()

    async def judge(ctx):
        asked[ctx.output] += 1
        return ctx.output.endswith("True") == (asked[ctx.output] % 2 == 1)

    def answer(n, side):
        return f"{n} {n < 100 + gap * (side == 'a')}"

    options = {"metric": ev.Metric("m", "judge"), "ignore": ["asked"], "side": ["a", "b"]}
    sweep = ev.Sweep(answer, cases=numbers(200), evaluators=[judge], **options)
    sweep.run(confirm=False)
    return sweep, asked


@pytest.mark.parametrize(("gap", "within"), [(32, False), (2, True)])
def test_a_difference_is_compared_with_the_noise_of_a_mean_and_not_of_one_output(gap, within):
    sweep, _ = coin_judged(gap)
    probe = sweep.probe_judge(confirm=False)
    assert probe.difference_noise.value == pytest.approx(probe.output_sd.value * (2 / 200) ** 0.5)
    assert str(probe).startswith(probe.conclusion)
    assert "over 200 cases by about 5.5 points" in probe.conclusion
    assert ("within_noise" in kinds(sweep.result)) == within


def test_a_probe_asks_afresh_though_the_run_shared_its_scores():
    sweep, asked = coin_judged(0)
    assert set(asked.values()) == {1}
    probe = sweep.probe_judge(confirm=False)
    assert (sum(asked.values()) - 200, probe.accounting.new_calls, probe.flip_rate.value) == (50, 50, 1.0)


def test_a_probes_progress_counts_the_calls_on_its_bill():
    sweep, _ = coin_judged(0)
    probe = Probe(sweep._session, None, outputs=10, repeats=5)
    state = probe.state()
    billed, job = probe.plan(state).evaluators[0].new, probe.run(state, ANY_WORK)
    assert job.run.progress().total == billed == 50
    asyncio.run(job.run.execute())
    assert job.run.progress().done == 50


def test_a_preference_is_not_probed_and_the_message_says_where_its_noise_is():
    sweep = ev.Sweep(lambda n, side: side, cases=numbers(1), evaluators=[ev.prefer(lambda *_: "tie")], side=["a", "b"])
    with pytest.raises(ev.SetupError, match="consistency in result"):
        sweep.probe_judge()
