import asyncio
import subprocess
import sys
import time

import pytest
from pydantic_ai import Agent
from pydantic_evals import Case, increment_eval_metric
from pydantic_evals.evaluators import LLMJudge, MaxToolCalls, ToolCorrectness

import oryxnb as ev
from tests.support.data import CHECKOUT
from tests.support.provider import KEY, PRICE, echo, model
from tests.support.sweeps import numbers


def asking(url, **options):
    agent = Agent(model(url, **options))

    async def ask(n, prompt="Be brief."):
        return (await agent.run(str(n), instructions=prompt)).output

    return ask


def test_an_agents_tokens_and_cost_are_captured_with_no_set_up(provider):
    sweep = ev.Sweep(asking(provider.url), cases=numbers(3), prompt=["a", "b"])
    assert sweep.plan().cost is None
    result = sweep.run(confirm=False)
    assert result.df["output"][0] == "a | 0"
    assert result.df[["input_tokens", "output_tokens", "total_tokens"]].drop_duplicates().values.tolist() == [
        [1000, 500, 1500]
    ]
    assert result.df["cost"].tolist() == pytest.approx([PRICE] * 6)
    assert "Usage, this run: 6 calls, 6,000 input tokens, 3,000 output tokens, $0.0027." in str(result)
    assert "Usage, stored: 6 calls" in str(sweep.result)
    assert "this run" not in str(sweep.result)
    assert len(provider.requests) == 6


def test_a_sync_target_can_use_run_sync(provider):
    agent = Agent(model(provider.url))
    provider.delay = 0.01
    result = ev.sweep(lambda n: agent.run_sync(str(n)).output, cases=numbers(40), confirm=False)
    assert result.df["error"].isna().all()
    assert result.df["input_tokens"].tolist() == [1000] * 40
    assert len(provider.requests) == 40


def test_the_estimate_says_where_it_comes_from(provider):
    sweep = ev.Sweep(asking(provider.url), cases=numbers(10))
    assert sweep.check().cost == pytest.approx(PRICE)
    assert sweep.plan().cost == pytest.approx(9 * PRICE)
    assert "Estimated from 1 stored call." in str(sweep.plan())
    declared = ev.Sweep(asking(provider.url), cases=numbers(10), cost_per_call=0.1).plan()
    assert (declared.cost, "Estimated from cost_per_call." in str(declared)) == (pytest.approx(0.9), True)


def test_a_model_with_no_known_price_costs_unknown_and_not_zero(provider):
    sweep = ev.Sweep(asking(provider.url, name="home-made"), cases=numbers(3))
    assert sweep.check().cost is None
    assert sweep.plan().cost is None
    assert "cost unknown" in str(sweep.run(confirm=False))


def test_a_judge_is_billed_on_its_own_line(provider):
    judge = LLMJudge("It is polite.", model=model(provider.url))
    ev.sweep(str, cases=numbers(4), confirm=False)
    sweep = ev.Sweep(str, cases=numbers(4), evaluators=[judge])
    with pytest.raises(ev.ConfirmationNeeded, match="4 judge calls"):
        sweep.run()
    sweep.check()
    assert (sweep.plan().new_judge_calls, sweep.plan().cost) == (3, pytest.approx(3 * PRICE))
    result = sweep.run(confirm=False)
    assert "cost" not in result.df
    assert result.df["LLMJudge_reason"][0] == "It is fine."
    assert result.facts.new_judge_usage.cost == pytest.approx(3 * PRICE)
    assert len(provider.requests) == 4


def test_tokens_that_the_task_also_records_are_counted_once(provider):
    ask = asking(provider.url)

    async def target(n):
        increment_eval_metric("input_tokens", 1000)
        return await ask(n)

    assert ev.sweep(target, cases=numbers(1), confirm=False).df["input_tokens"][0] == 1000


def test_the_users_own_tracing_is_undisturbed(provider):
    script = f"""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent
import sys; sys.path.append({str(CHECKOUT)!r})
from tests.engine.run.test_money import asking, ev, numbers

ask = asking({provider.url!r})
ev.sweep(ask, cases=numbers(1), confirm=False)
theirs, seen = TracerProvider(), InMemorySpanExporter()
theirs.add_span_processor(SimpleSpanProcessor(seen))
trace.set_tracer_provider(theirs)
assert trace.get_tracer_provider() is theirs
Agent.instrument_all()
result = ev.sweep(ask, cases=numbers(3), confirm=False)
print(result.df["input_tokens"].tolist(), sum(s.name.startswith("chat") for s in seen.get_finished_spans()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout == "[1000, 1000, 1000] 2\n", done.stderr


def test_a_retry_replays_what_the_failed_attempt_was_answered(provider):
    ask, failures = asking(provider.url), [TimeoutError("slow")]

    async def target(n):
        answer = await ask(n)
        if failures:
            raise failures.pop()
        return answer

    df = ev.sweep(target, cases=numbers(1), ignore=["failures"], confirm=False).df
    assert (df["error"][0], df["input_tokens"][0], df["cost"][0]) == (None, 1000, pytest.approx(PRICE))
    assert len(provider.requests) == 1


def test_max_cost_holds_with_calls_in_flight_and_no_estimate(provider):
    provider.delay = 0.03
    sweep = ev.Sweep(asking(provider.url), cases=numbers(50), prompt=["a", "b"], max_cost=10.5 * PRICE, concurrency=32)
    result = sweep.run(confirm=False)
    assert (len(provider.requests), result.complete) == (10, False)
    assert "max_cost" in str(result)


def test_max_cost_stops_and_says_why_when_the_first_call_has_no_price():
    result = ev.sweep(str, cases=numbers(50), max_cost=5, confirm=False)
    assert (result.new_calls, result.complete) == (1, False)
    assert "had no price" in str(result)


def test_a_wrong_key_costs_a_handful_of_calls_and_is_kept_nowhere(provider, project):
    wrong = "sk-wrong-0123456789abcdefghij"
    sweep = ev.Sweep(asking(provider.url, key=wrong), cases=numbers(300), concurrency=64)
    with pytest.raises(ev.EvalFailureRateError, match="401") as raised:
        sweep.run(confirm=False)
    assert len(provider.requests) <= 18
    result = raised.value.result
    for path in (result.report(), result.report("r.html"), result.to_csv(), result.save()):
        assert path.exists()
    result.side_by_side("cases.md")
    assert wrong not in f"{raised.value}{result}{sweep.plan()}"
    assert not [file for file in project.rglob("*") if file.is_file() and wrong.encode() in file.read_bytes()]


def test_a_wrong_key_costs_a_handful_when_the_first_refusal_is_slow_to_come(provider):
    ask, connected = asking(provider.url, key="sk-wrong"), []

    async def cold_start(n):
        await asyncio.sleep(0 if connected else 2)
        connected.append(n)
        return await ask(n)

    with pytest.raises(ev.EvalFailureRateError, match="401"):
        ev.sweep(cold_start, cases=numbers(300), concurrency=64, confirm=False)
    assert len(provider.requests) <= 18


def test_a_key_in_an_argument_output_or_reason_is_kept_nowhere_and_a_new_key_bills_nothing(project, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "acme0123456789secret")

    def target(n, api_key):
        return f"{api_key} acme0123456789secret"

    def scorer(ctx):
        raise ValueError(f"Bearer {KEY}")

    result = ev.sweep(target, cases=numbers(1), evaluators=[scorer], api_key=[KEY], confirm=False)
    result.to_csv()
    everything = b"".join(file.read_bytes() for file in project.rglob("*") if file.is_file()) + str(result).encode()
    assert KEY.encode() not in everything
    assert b"acme0123456789secret" not in everything
    assert ev.Sweep(target, cases=numbers(1), api_key=[KEY[:-1] + "z"]).plan().new_calls == 0


@pytest.mark.parametrize(
    ("status", "requests", "failed"), [(429, 2, False), (503, 2, False), (400, 1, True), (401, 1, True)]
)
def test_only_errors_that_can_pass_are_retried(provider, status, requests, failed):
    provider.answer = lambda request: (status, {"Retry-After": 0}) if len(provider.requests) == 1 else "fine"
    df = ev.sweep(asking(provider.url), cases=numbers(1), confirm=False).df
    assert (len(provider.requests), df["error"].notna()[0]) == (requests, failed)


def test_retry_after_is_honoured_and_the_wait_is_not_latency(provider):
    times = []

    def answer(request):
        times.append(time.monotonic())
        return (429, {"Retry-After": 1}) if len(times) == 1 else "fine"

    provider.answer = answer
    row = ev.sweep(asking(provider.url), cases=numbers(1), confirm=False).df.iloc[0]
    assert times[1] - times[0] >= 1
    assert row["total_duration_s"] - row["task_duration_s"] >= 1


def test_a_provider_that_takes_four_at_once_slows_the_run_and_it_finishes(provider):
    provider.delay = 0.03
    provider.answer = lambda request: (429, {}) if provider.in_flight > 4 else "fine"
    result = ev.sweep(asking(provider.url), cases=numbers(80), concurrency=32, confirm=False)
    assert result.df["output"].tolist() == ["fine"] * 80
    assert len(provider.requests) < 160


def test_a_bug_is_not_retried():
    calls = []
    ev.sweep(lambda n: calls.append(n) or {}["missing"], cases=numbers(1), ignore=["calls"], confirm=False)
    assert calls == [0]


@pytest.mark.parametrize("sleep", [time.sleep, asyncio.sleep])
def test_timeout_holds_for_each_attempt(sleep):
    attempts = []

    def target(n):
        attempts.append(n)
        return sleep(3600 if len(attempts) == 1 else 0)

    options = {"cases": numbers(1), "timeout": 0.5, "ignore": ["attempts"], "confirm": False}
    assert ev.sweep(target, **options).df["error"][0] is None
    attempts.clear()
    assert "no answer within timeout=0.5 s" in ev.sweep(target, retries=0, reset=True, **options).df["error"][0]


def test_trace_evaluators_score_stored_spans_and_the_viewer_shows_the_tools(provider):
    def answer(request):
        return (
            echo(request)
            if request["messages"][-1]["role"] == "tool"
            else {"name": "look_up", "arguments": {"order": 7}}
        )

    def look_up(order: int) -> str:
        return "shipped"

    provider.answer, agent = answer, Agent(model(provider.url), tools=[look_up])

    async def target(question):
        return (await agent.run(question)).output

    cases = [Case(name="a", inputs="Where is it?")]
    ev.sweep(target, cases=cases, confirm=False)
    result = ev.sweep(target, cases=cases, evaluators=[ToolCorrectness(["look_up"]), MaxToolCalls(0)])
    assert result.df[["ToolCorrectness", "MaxToolCalls"]].values.tolist() == [[True, False]]
    assert result.df["trace_tool_calls"][0] == [{"name": "look_up", "args": {"order": 7}, "result": "shipped"}]
    assert "1 look_up.args.order" in result.side_by_side(all=True)._repr_mimebundle_()["text/html"]
    assert len(provider.requests) == 2


def test_a_trace_evaluator_with_no_spans_is_unmeasured():
    metric = ev.Metric("few tools", "MaxToolCalls")
    result = ev.sweep(str, cases=numbers(2), evaluators=[MaxToolCalls(3)], metric=metric, confirm=False)
    assert result.summary().iloc[0][["n", "unscored"]].tolist() == [0, 2]
