"""Neither a replay nor a cache changes an answer, a latency or a cost."""

import asyncio
import itertools
import time
from functools import lru_cache
from pathlib import Path

import openai
import pytest
import requests
from pydantic_evals.evaluators import MaxDuration

import oryxnb as ev
from tests.support import replies
from tests.support.provider import KEY, asker
from tests.support.sweeps import edited, numbers

LATENCY = ev.Metric("latency", "task_duration_s", higher_is_better=False, budget=0.6)


def sent(provider, target, cases=1, **options):
    """How many requests a run of this sends."""
    provider.requests.clear()
    assert ev.sweep(target, cases=numbers(cases), confirm=False, **options).complete
    return len(provider.requests)


def test_a_schemas_properties_match_in_the_order_written(provider):
    ask = asker(provider.url)

    def with_fields(*names):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        return lambda n: ask(n, response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}})

    targets = [
        with_fields("answer", "reason"),
        with_fields("reason", "answer"),
        edited(with_fields("answer", "reason")),
    ]
    assert [sent(provider, target) for target in targets] == [1, 1, 0]


def test_any_header_counts_unless_it_is_harmless_or_ignored(provider):
    ask = asker(provider.url)

    def having(name, value):
        return lambda n: ask(n, extra_headers={name: value})

    assert [sent(provider, having("X-Route", route)) for route in ("eu", "us")] == [1, 1]
    assert sent(provider, having("X-Route", "asia"), ignore=["X-Route"]) == 0
    assert [sent(provider, having("traceparent", trace)) for trace in "ab"] == [1, 0]
    assert b"asia" not in Path(".oryxnb/cache.db").read_bytes()


def test_a_check_names_the_header_that_differs(provider):
    ask, route = asker(provider.url), ["eu"]
    sweep = ev.Sweep(lambda n: ask(n, extra_headers={"X-Route": route[0]}), cases=numbers(1), ignore=["route"])
    sweep.run(confirm=False)
    route[0] = "us"
    assert sweep.verify().reasons == ["request 1 differs in x-route, which ignore=['x-route'] would leave out"]


@pytest.mark.parametrize(
    ("kind", "setting", "values", "name"),
    [
        (openai.OpenAI, "default_headers", [{"X-Team": "a"}, {"X-Team": "b"}], "x-team"),
        (openai.AzureOpenAI, "api_version", ["2025-01-01", "2026-01-01"], "api-version"),
    ],
)
def test_a_clients_settings_are_read(provider, kind, setting, values, name):
    def sweep(value):
        client = kind(base_url=provider.url, api_key=KEY, **{setting: value})
        return ev.Sweep(lambda n: client.responses.create(model="m", input="?").id, cases=numbers(1))

    sweep(values[0]).run(confirm=False)
    assert sweep(values[0]).plan().is_empty
    assert sweep(values[1]).plan().reasons == (f"default: client.{name} changed",)
    sweep(values[1]).run(confirm=False)
    assert len(provider.requests) == 2


def test_the_address_of_a_client_that_the_target_builds_is_read(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    sweep = ev.Sweep(lambda n: openai.OpenAI(api_key=KEY).responses.create(model="m", input="?").id, cases=numbers(1))
    sweep.run(confirm=False)
    assert sweep.plan().is_empty
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.root}/v2")
    assert sweep.plan().reasons == ("default: $OPENAI_BASE_URL changed",)


def test_a_change_to_what_is_watched_asks_afresh_and_an_edit_still_replays(provider):
    ask = asker(provider.url)
    assert [sent(provider, ask, watch=lambda server=server: server) for server in "ab"] == [1, 1]
    assert sent(provider, edited(ask), watch=lambda: "b") == 0


def test_a_response_id_from_the_same_call_replays(provider):
    client, ids = openai.OpenAI(base_url=provider.url, api_key=KEY), itertools.count()
    provider.answer = lambda request: (200, {}, replies.responses(request, "Yes") | {"id": f"resp_{next(ids)}"})

    def target(n):
        first = client.responses.create(model="m", input="Think.")
        return client.responses.create(model="m", input="Go on.", previous_response_id=first.id).id

    assert [sent(provider, each) for each in (target, edited(target))] == [2, 0]
    assert ev.Sweep(target, cases=numbers(1)).plan().is_empty


@pytest.mark.parametrize("library", ["openai", "requests"])
def test_a_replayed_reply_has_its_headers_but_no_cookie(provider, library):
    headers = {"X-Region": "eu", "Set-Cookie": "session=1234"}
    provider.answer = lambda request: (200, headers, replies.chat(request, "Yes"))
    client, url, body = openai.OpenAI(base_url=provider.url, api_key=KEY), provider.url, {"model": "m", "messages": []}

    def target(n):
        if library == "openai":
            return client.chat.completions.with_raw_response.create(**body).headers["x-region"]
        return requests.post(f"{url}/chat/completions", json=body, headers={"x-api-key": KEY}).headers["x-region"]

    sent(provider, target)
    assert ev.sweep(edited(target), cases=numbers(1), confirm=False).df["output"][0] == "eu"
    assert len(provider.requests) == 1
    assert not any(b"session=1234" in file.read_bytes() for file in Path(".oryxnb").iterdir())


def steps(provider, *, together, deadline=None):
    client = openai.AsyncOpenAI(base_url=provider.url, api_key=KEY)

    async def four(n):
        asked = [client.responses.create(model="m", input=str(step)) for step in range(4)]
        return len(await asyncio.gather(*asked) if together else [await each for each in asked])

    async def in_time(n):
        return await asyncio.wait_for(asyncio.shield(four(n)), deadline)

    return in_time if deadline else four


@pytest.mark.parametrize("reader", [{"guardrail": LATENCY}, {"evaluators": [MaxDuration(0.6)]}])
def test_steps_that_are_put_in_sequence_take_their_true_time(provider, reader):
    provider.delay = 0.2
    sent(provider, steps(provider, together=True), **reader)
    result = ev.sweep(steps(provider, together=False), cases=numbers(1), confirm=False, **reader)
    assert (result.df["task_duration_s"][0] >= 0.8, len(provider.requests)) == (True, 4)


def test_a_latency_that_nothing_reads_is_missing_until_something_does(provider):
    provider.delay, target = 0.2, steps(provider, together=False)
    sent(provider, steps(provider, together=True))
    assert ev.sweep(target, cases=numbers(1), confirm=False).df["task_duration_s"].isna().all()
    timed = ev.Sweep(target, cases=numbers(1), guardrail=LATENCY)
    assert timed.plan().reasons == ("default: its latency was not measured",)
    assert (timed.run(verify=True).df["task_duration_s"][0] >= 0.8, len(provider.requests)) == (True, 4)


@pytest.mark.parametrize("where", ["request", "client", "sweep", "code"])
def test_a_time_out_that_is_cut_below_the_replys_time_fails(provider, where):
    provider.delay = 0.3

    def errors(seconds):
        ask = asker(provider.url, **{"timeout": seconds} if where == "client" else {})
        more = {"timeout": seconds} if where == "request" else {}
        target = steps(provider, together=True, deadline=seconds) if where == "code" else lambda n: ask(n, **more)
        options = {"timeout": seconds if where == "sweep" else None, "retries": 0}
        return ev.sweep(target, cases=numbers(2), confirm=False, **options).df["error"].notna().sum()

    assert [errors(30), errors(0.1)] == [0, 2]
    sent_so_far = len(provider.requests)
    assert (errors(30), len(provider.requests)) == (0, sent_so_far)


def test_a_paced_stream_begins_when_it_began(provider):
    provider.delay, provider.between_events = 0.1, lambda: time.sleep(0.1)
    client = openai.OpenAI(base_url=provider.url, api_key=KEY)

    def target(n):
        messages = [{"role": "user", "content": "a long answer " * 4}]
        start = time.perf_counter()
        times = [
            time.perf_counter() - start
            for _ in client.chat.completions.create(model="m", messages=messages, stream=True)
        ]
        return {"first": times[0], "rest": times[-1] - times[0]}

    sent(provider, target)
    row = ev.sweep(edited(target), cases=numbers(1), confirm=False).df.iloc[0]
    assert (row["output_first"] >= 0.1, row["output_rest"] >= 0.5, len(provider.requests)) == (True, True, 1)


def serve(provider, snapshots):
    provider.answer = lambda request: (200, {}, replies.chat({"model": (name := next(snapshots))}, name))


def test_arms_are_never_compared_across_a_move_to_another_snapshot(provider):
    ask = asker(provider.url)

    def sweep(*prompts):
        return ev.Sweep(lambda n, prompt: ask(f"{prompt} {n}"), cases=numbers(3), prompt=list(prompts))

    serve(provider, itertools.repeat("gpt-4o-mini-2024-07-18"))
    sweep("a", "b").run(confirm=False)
    serve(provider, itertools.repeat("gpt-4o-mini-2026-01-01"))
    sweep("a", "c").check()
    assert "the model behind gpt-4o-mini" in sweep("a", "c").plan().reasons[0]
    serve(provider, itertools.repeat("gpt-4o-mini-2026-06-01"))
    result = sweep("a", "c", "d").run(confirm=False)
    assert (set(result.df["output"]), result.complete, len(provider.requests)) == ({"gpt-4o-mini-2026-06-01"}, True, 16)


def test_a_name_that_mixes_snapshots_is_not_chased(provider):
    ask = asker(provider.url)
    serve(provider, itertools.cycle(["gpt-4o-mini-2024-07-18", "gpt-4o-mini-2026-01-01"]))
    assert [sent(provider, ask, cases) for cases in (1, 2, 3, 4)] == [1, 2, 1, 1]


def cached_by_functools(ask):
    return lru_cache(lambda n: ask(n))


def cached_by_hand(ask):
    replies = {}

    def step(n):
        if n not in replies:
            replies[n] = ask(n)
        return replies[n]

    return step


@pytest.mark.parametrize("cached", [cached_by_functools, cached_by_hand])
def test_calls_that_a_cache_served_have_no_cost_or_time(provider, cached):
    ask = asker(provider.url)
    step = cached(lambda n: ask(n, "gpt-4o"))
    options = {"cases": numbers(10), "side": ["a", "b"], "evaluators": [MaxDuration(9)], "concurrency": 1}
    result = ev.sweep(lambda n, side: ask(step(n)), confirm=False, **options)
    measured = result.df.groupby("arm")[["cost", "task_duration_s", "MaxDuration"]].count()
    assert (measured.values.tolist(), result.df["cost"].nunique()) == ([[5, 5, 5]] * 2, 1)
    assert "may have served a model's reply to 10 of the calls" in str(result)


def test_a_functools_cache_is_emptied_for_each_repeat_and_each_reset(provider):
    numbered = itertools.count()
    provider.answer = lambda request: f"reply {next(numbered)}"
    step = cached_by_functools(asker(provider.url))
    sweep = ev.Sweep(lambda n: step(n), cases=numbers(2), repeats=3)
    assert sweep.run(confirm=False).df["output"].nunique() == 6
    sweep.run(confirm=False, reset=True)
    assert len(provider.requests) == 12


@pytest.mark.parametrize("arms", ["ab", "abc"])
def test_each_arm_goes_before_each_other_in_half_of_the_cases(arms):
    order = []
    ev.sweep(lambda n, side: order.append((n, side)), cases=numbers(12), side=list(arms), concurrency=1, confirm=False)
    for one, other in itertools.combinations(arms, 2):
        assert sum(order.index((n, one)) < order.index((n, other)) for n in range(12)) == 6
