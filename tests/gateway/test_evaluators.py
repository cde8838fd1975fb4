"""An evaluator is free only if that is known, and no request leaves one that was not approved."""

import json
import queue
import re
import subprocess
import threading
from concurrent.futures import Future

import diskcache
import openai
import pytest
from rapidfuzz import fuzz

import oryxnb as ev
from tests.support.provider import KEY, Meter, asker
from tests.support.sweeps import correct, numbers
from tests.support.terminal import answering


def autoevals_judge(provider):
    from autoevals import Factuality

    call = {"name": "select_choice", "arguments": {"choice": "C", "reasons": "Same."}}
    scorer = Factuality(model="gpt-4o", client=openai.OpenAI(base_url=provider.url, api_key=KEY))
    return call, lambda ctx: scorer(output=ctx.output, expected=str(ctx.expected_output), input=str(ctx.inputs)).score


def deepeval_judge(provider):
    from deepeval.metrics import GEval
    from deepeval.models import GPTModel
    from deepeval.test_case import LLMTestCase, LLMTestCaseParams

    url = provider.url

    def judge(ctx):
        model, read = GPTModel("gpt-4o", api_key=KEY, base_url=url), [LLMTestCaseParams.ACTUAL_OUTPUT]
        metric = GEval("right", read, evaluation_steps=["Is it right?"], model=model, async_mode=False)
        return metric.measure(LLMTestCase(input=str(ctx.inputs), actual_output=ctx.output), _show_indicator=False)

    return json.dumps({"score": 10, "reason": "Right."}), judge


@pytest.mark.parametrize("library", [autoevals_judge, deepeval_judge])
def test_another_librarys_judge_is_approved_counted_and_capped(provider, library):
    answer, judge = library(provider)
    meter = Meter(provider, 0.03, lambda request: answer)
    ev.sweep(str, cases=numbers(20), confirm=False)
    sweep = ev.Sweep(str, cases=numbers(20), evaluators=[judge], max_cost=0.10)
    with pytest.raises(ev.ConfirmationNeeded, match="20 judge calls, cost unknown"):
        sweep.run()
    assert provider.requests == []
    result = sweep.run(confirm=False)
    assert (meter.dollars, result.spent) == pytest.approx((0.09, 0.09))
    assert (result.df["evaluator_errors"].sum(), sweep.plan().cost) == (0, pytest.approx(17 * 0.03))


def similar(ctx):
    return fuzz.ratio(ctx.output, str(ctx.expected_output))


def with_outputs(count, *evaluators, **options):
    ev.sweep(str, cases=numbers(count), confirm=False)
    return ev.Sweep(str, cases=numbers(count), evaluators=evaluators, **options)


def test_an_evaluator_that_is_fully_read_is_free():
    digits = re.compile(r"\d+")
    assert with_outputs(2, correct, lambda ctx: json.loads(digits.search(ctx.output)[0]) > 0).run().complete


def test_an_unknown_library_needs_approval_once_and_is_no_judge():
    sweep = with_outputs(3, similar, max_cost=1)
    assert "may call a model: it uses rapidfuzz" in str(sweep.plan())
    with pytest.raises(ev.ConfirmationNeeded, match="billed = False"):
        sweep.run()
    result = sweep.run(confirm=False)
    assert (result.complete, result.spent, result.facts.scorers[0].billed) == (True, 0, False)
    assert with_outputs(9, similar).run().df["similar"].notna().sum() == 9
    assert ev.Sweep(repr, cases=numbers(2), evaluators=[similar]).plan().new_judge_calls == 0


def test_a_librarys_decorator_is_not_taken_to_be_harmless():
    assert with_outputs(2, diskcache.Cache("memo").memoize()(correct)).plan().new_judge_calls == 2


def test_billed_false_needs_no_approval():
    def vouched(ctx):
        return similar(ctx)

    vouched.billed = False
    assert with_outputs(3, vouched).run().complete


def test_an_evaluator_that_starts_a_process_stays_billed():
    def compiles(ctx):
        return subprocess.run(["true"], check=False).returncode == 0

    with_outputs(1, compiles).run(confirm=False)
    assert with_outputs(3, compiles).plan().new_judge_calls == 3


def test_one_that_proved_free_is_held_back_when_it_connects_and_goes_on_the_bill(provider, monkeypatch):
    ask = asker(provider.url)

    def hard_ones(ctx):
        return ctx.inputs < 3 or bool(ask(ctx.output))

    with_outputs(3, hard_ones).run(confirm=False)
    sweep = with_outputs(6, hard_ones)
    assert sweep.plan().new_judge_calls == 0
    with pytest.raises(ev.ConfirmationNeeded, match=r"hard_ones was billed as free .* 3 judge calls"):
        sweep.run()
    assert (provider.requests, sweep.result.df["evaluator_errors"].sum()) == ([], 0)
    answering(monkeypatch, "y")
    assert (sweep.run().df["hard_ones"].all(), len(provider.requests)) == (True, 3)


def test_one_that_proved_free_starts_no_process_unasked(project):
    run = subprocess.run

    def rarely(ctx):
        return similar(ctx) >= 0 and (ctx.inputs < 2 or run(["touch", "ran"], check=False).returncode == 0)

    with_outputs(2, rarely, ignore=["run"]).run(confirm=False)
    with pytest.raises(ev.ConfirmationNeeded):
        with_outputs(3, rarely, ignore=["run"]).run()
    assert not (project / "ran").exists()


def test_a_bill_that_shows_an_evaluator_as_free_does_not_approve_its_requests(provider, monkeypatch):
    ask = asker(provider.url)
    sweep = ev.Sweep(str, cases=numbers(4), evaluators=[lambda ctx: ask(ctx.output)], ignore=["ask"])
    answering(monkeypatch, "y", "n")
    with pytest.raises(ev.Declined):
        sweep.run()
    assert (provider.requests, sweep.plan().new_calls, sweep.plan().new_judge_calls) == ([], 0, 4)


def test_billed_false_changes_neither_approval_of_a_request_nor_the_cap(provider):
    meter, ask = Meter(provider, 0.03), asker(provider.url)

    def judge(ctx):
        return ask(ctx.output, "gpt-4o")

    judge.billed = False
    result = with_outputs(20, judge, max_cost=0.10).run(confirm=False)
    assert (meter.dollars, result.spent) == pytest.approx((0.09, 0.09))
    with pytest.raises(ev.ConfirmationNeeded):
        with_outputs(20, judge).run()
    assert meter.dollars == pytest.approx(0.09)


def test_free_work_cannot_spend_through_a_shared_worker(provider):
    jobs, ask = queue.Queue(), asker(provider.url)

    def serve():
        for text, answer in iter(jobs.get, None):
            try:
                answer.set_result(ask(text))
            except Exception:
                answer.set_result("no verdict")

    def judge(ctx):
        jobs.put((ctx.output, answer := Future()))
        return answer.result()

    threading.Thread(target=serve, daemon=True).start()
    sweep = with_outputs(3, judge, ignore=["jobs"])
    with pytest.raises(ev.ConfirmationNeeded):
        sweep.run()
    assert (provider.requests, "judge" in sweep.result.df) == ([], False)
    assert sweep.run(confirm=False).df["judge"].tolist() == ["0", "1", "2"]


def test_a_judge_of_pairs_follows_the_same_rule():
    def closer(inputs, first, second):
        return "first" if fuzz.ratio(first, "1") > fuzz.ratio(second, "1") else "second"

    def sweep(count, *evaluators):
        return ev.Sweep(lambda n, k: str(n + k), cases=numbers(count), k=[0, 1], evaluators=evaluators)

    sweep(4).run(confirm=False)
    with pytest.raises(ev.ConfirmationNeeded, match="may call a model"):
        sweep(2, ev.prefer(closer)).run()
    sweep(2, ev.prefer(closer)).run(confirm=False)
    assert len(sweep(4, ev.prefer(closer)).run().pairs) == 4
