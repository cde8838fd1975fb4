"""An evaluator may return another library's result object. The libraries are real, and only the provider is not."""

import json
import math
from types import SimpleNamespace

import pandas as pd
import pytest
from autoevals import ExactMatch, Factuality, Levenshtein, Score
from openai import AsyncOpenAI, OpenAI
from pydantic_evals import Case

import oryxnb as ev
from tests.support.provider import KEY, PRICE
from tests.support.sweeps import numbers

CASES = [Case(name=word, inputs=word, expected_output="cat") for word in ("cat", "cart")]


def sweep_of(*evaluators, **options):
    return ev.Sweep(lambda word: word, cases=CASES, evaluators=list(evaluators), **options)


def row_of(make):
    def judge(ctx):
        return make()

    judge.billed = False
    result = sweep_of(judge).run(confirm=False)
    return result.df.iloc[0], str(result.verdict())


@pytest.mark.parametrize(
    ("make", "value", "reason"),
    [
        (lambda: Score("s", 0, {"rationale": "Wrong."}), 0, "Wrong."),
        (lambda: SimpleNamespace(score=0.5, value="half", comment="So so."), 0.5, "So so."),
        (lambda: SimpleNamespace(score=None, value="C", explanation="Right."), "C", "Right."),
        (lambda: SimpleNamespace(value=False), False, None),
    ],
)
def test_a_score_or_value_and_its_reason_are_taken(make, value, reason):
    row, _ = row_of(lambda: {"inside": make(), "plain": 1})
    assert (row["inside"], row["inside_reason"], row["plain"]) == (value, reason, 1)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Score("s", None), "measured nothing on 2 rows: its Score has no score"),
        (lambda: SimpleNamespace(value=math.nan, reason="No claims"), "measured nothing on 2 rows: No claims"),
        (lambda: Score("s", 0, error=ValueError("bad reply")), "bad reply"),
        (lambda: {"judge": SimpleNamespace(score=0, error="bad reply")}, "bad reply"),
        (lambda: SimpleNamespace(value=["a", "b"]), "Return a bool"),
        (lambda: pd.Timedelta(seconds=1), "Return a bool"),
    ],
)
def test_an_error_none_and_nan_are_never_a_zero(make, said):
    row, verdict = row_of(make)
    assert "judge" not in row
    assert said in verdict


def test_a_scorer_that_is_passed_bare_is_refused():
    with pytest.raises(ev.ArgumentError, match=r"ExactMatch must take one argument, ctx"):
        sweep_of(ExactMatch())


@pytest.mark.parametrize(
    "gate",
    [
        lambda ctx: Levenshtein()(ctx.output, ctx.expected_output),
        lambda ctx: SimpleNamespace(value="pass" if ctx.output == "cat" else "fail"),
        lambda ctx: SimpleNamespace(score=ctx.output == "cat" or None),
    ],
)
def test_when_reads_a_result_object(gate):
    def judge(ctx):
        return 0.5

    gated = ev.when(gate, judge)
    assert sweep_of(gated).run(confirm=False).df["judge"].notna().tolist() == [True, False]
    contexts = [SimpleNamespace(output=case.inputs, expected_output="cat") for case in CASES]
    assert [gated.evaluate_sync(ctx) for ctx in contexts] == [0.5, {}]


def test_checks_and_preferences_read_one_too():
    close = ev.checks.semantic(lambda input, output, criteria: Levenshtein()(output, "cat"), "Close.", threshold=0.9)
    custom = ev.checks.custom(lambda output: SimpleNamespace(value=False, reason="Too short."), name="long")
    tie = ev.prefer(lambda inputs, first, second: SimpleNamespace(value="tie", reason="Alike."))
    sweep = ev.Sweep(lambda word, end: word + end, cases=CASES[:1], evaluators=[close, custom, tie], end=["", "s"])
    result = sweep.run(confirm=False)
    assert result.df[f"{close.name}_score"].tolist() == [1, 0.75]
    assert "Too short." in result.df["long_reason"][0]
    assert result.preferences()["ties"].tolist() == [1]


def autoevals_judge(provider):
    provider.answer = lambda _: {"name": "select_choice", "arguments": {"choice": "A", "reasons": "A subset."}}
    factuality = Factuality(client=OpenAI(base_url=provider.url, api_key=KEY), model="gpt-4o-mini")

    def judge(ctx):
        return factuality(ctx.output, ctx.expected_output, input=ctx.inputs)

    return judge, 1, 0.4, "A subset."


def ragas_llm(provider):
    from ragas.llms import llm_factory

    return llm_factory("gpt-4o-mini", client=AsyncOpenAI(base_url=provider.url, api_key=KEY))


def ragas_judge(provider):
    from ragas.metrics.collections import Faithfulness

    def answer(request):
        verdicts = [{"statement": "s", "reason": "r", "verdict": verdict} for verdict in (0, 1)]
        return json.dumps({"statements": verdicts if "verdict" in str(request) else ["s", "s"]})

    provider.answer, faithfulness = answer, Faithfulness(llm=ragas_llm(provider))

    async def judge(ctx):
        return await faithfulness.ascore(user_input=ctx.inputs, response=ctx.output, retrieved_contexts=["A cat."])

    return judge, 2, 0.5, None


def ragas_numeric_judge(provider):
    from ragas.metrics import NumericMetric

    provider.answer, llm = lambda _: json.dumps({"value": 0.25, "reason": "Thin."}), ragas_llm(provider)
    metric = NumericMetric(name="depth", prompt="Rate {response}", allowed_values=(0.0, 1.0))

    async def judge(ctx):
        return await metric.ascore(llm=llm, response=ctx.output)

    return judge, 1, 0.25, "Thin."


@pytest.mark.parametrize("build", [autoevals_judge, ragas_judge, ragas_numeric_judge])
def test_a_librarys_judge_needs_approval_is_counted_and_is_paid_once(build, provider):
    judge, requests, value, reason = build(provider)
    sweep_of().run(confirm=False)
    with pytest.raises(ev.ConfirmationNeeded):
        sweep_of(judge).run()
    assert provider.requests == []

    result = sweep_of(judge).run(confirm=False)
    assert result.df[["judge", "judge_reason"]].values.tolist() == [[value, reason]] * 2
    assert len(provider.requests) == 2 * requests
    assert result.spent == pytest.approx(2 * requests * PRICE)

    sweep = sweep_of(build(provider)[0], metric="judge")
    assert sweep.run(confirm=False).df["judge"].tolist() == [value] * 2
    assert len(provider.requests) == 2 * requests

    assert sweep.probe_judge(confirm=False).output_sd.value == 0
    assert len(provider.requests) > 2 * requests


def test_a_sync_judge_that_starts_a_loop_for_each_score_sends_each_request_once(provider):
    from ragas.metrics.collections import Faithfulness

    ragas_judge(provider)
    faithfulness = Faithfulness(llm=ragas_llm(provider))

    def judge(ctx):
        return faithfulness.score(user_input=str(ctx.inputs), response="A cat.", retrieved_contexts=["A cat."])

    result = ev.sweep(str, cases=numbers(24), evaluators=[judge], confirm=False)
    assert result.df["judge"].tolist() == [0.5] * 24
    assert len(provider.requests) == 48


def test_ragas_nan_for_an_answer_with_no_claims_is_unmeasured(provider):
    judge = ragas_judge(provider)[0]
    provider.answer = lambda _: json.dumps({"statements": []})
    result = sweep_of(judge, metric="judge").run(confirm=False)
    assert "measured nothing on 2 rows: its MetricResult has no score" in str(result.verdict())
