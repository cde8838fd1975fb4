"""A refusal is an answer, and a provider's failure is none."""

import openai
import pytest

import oryxnb as ev
from tests.support import replies
from tests.support.provider import asker
from tests.support.sweeps import ACCURACY, kinds, numbers


def declining(request, **choice):
    body = replies.chat(request, "")
    body["choices"][0] |= {"message": {"role": "assistant", "content": None}} | choice
    return 200, {}, body


WAYS = {
    "declined": lambda request: declining(request, message={"role": "assistant", "content": None, "refusal": "No."}),
    "filtered": lambda request: declining(request, finish_reason="content_filter"),
    "moderated": lambda request: (400, {}, {"error": {"code": "content_filter", "message": "Flagged."}}),
}


def correct(ctx):
    return int(ctx.output) == ctx.expected_output


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("parse", [False, True])
def test_a_refusal_is_a_miss_that_is_counted_by_arm_and_bought_once(provider, way, parse):
    def answer(request):
        n = int(request["messages"][0]["content"])
        return WAYS[way](request) if n % 2 and request["model"] == "gpt-4o" else str(2 * n)

    provider.answer, ask = answer, asker(provider.url)

    def target(n, model):
        return ask(n, model).strip() if parse else ask(n, model)

    models = ev.named(prod="gpt-4o-mini", shy="gpt-4o")
    sweep = ev.Sweep(target, cases=numbers(30), evaluators=[correct], metric=ACCURACY, baseline="prod", model=models)
    first = sweep.run(confirm=False)
    for result in (first, sweep.run(confirm=False), ev.load_run(first.run_id)):
        assert result.summary()[["value", "unscored"]].to_numpy().tolist() == [[1, 0], [0.5, 0]]
        verdict = result.verdict()
        assert verdict.conclusion.startswith("Replies were refused or filtered: 15 of 30 in shy. shy is worse")
        (found,) = (each for each in verdict.findings if each.kind == "refused")
        assert (found.arm, found.rows, len(found.cases), verdict.gate().code) == ("shy", 15, 15, 1)
        assert "not_scored" not in kinds(result)
    assert len(provider.requests) == 60


@pytest.mark.parametrize("reply", ["", replies.Cut("1e")])
def test_a_blank_or_cut_off_reply_that_the_target_cannot_parse_is_a_miss(provider, reply):
    ask = asker(provider.url)
    provider.answer = lambda request: reply if int(n := request["messages"][0]["content"]) % 2 else str(2 * int(n))
    sweep = ev.Sweep(lambda n: int(ask(n)), cases=numbers(30), evaluators=[correct], metric=ACCURACY)
    assert [sweep.run(confirm=False).best().value for _ in range(2)] == [0.5, 0.5]
    assert len(provider.requests) == 30


def test_an_empty_answer_that_crashes_its_scorer_has_the_lowest_score():
    def score(ctx):
        return len(ctx.output) / 10

    result = ev.sweep(
        lambda n: None if n % 2 else "12345678", cases=numbers(10), evaluators=[score], metric="score", confirm=False
    )
    assert (result.best().value, "empty_answers" in kinds(result)) == (pytest.approx(0.4), True)


def test_an_evaluator_that_passes_over_an_empty_answer_on_purpose_is_heeded():
    def of_those_answered(ctx):
        return None if ctx.output is None else correct(ctx)

    options = {"cases": numbers(10), "evaluators": [of_those_answered], "metric": "of_those_answered"}
    summary = ev.sweep(lambda n: None if n % 2 else 2 * n, confirm=False, **options).summary()
    assert summary[["value", "unscored"]].to_numpy().tolist() == [[1, 5]]


@pytest.mark.parametrize("status", [401, 429, 503])
def test_what_an_app_returns_in_an_outage_is_not_scored_or_kept(provider, status):
    ask = asker(provider.url)

    def target(n):
        try:
            return ask(n)
        except openai.APIError:
            return "-1"

    provider.answer = lambda request: (status, {})
    sweep = ev.Sweep(target, cases=numbers(2), evaluators=[correct], metric=ACCURACY, retries=0)
    assert sweep.run(confirm=False).summary()["unscored"].tolist() == [2]
    provider.answer = lambda request: str(2 * int(request["messages"][0]["content"]))
    assert sweep.run(confirm=False).best().value == 1
