"""What is replayed, and what never is."""

import asyncio
import itertools
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import openai
import pytest
from pydantic_evals import increment_eval_metric

import oryxnb as ev
from tests.support import replies
from tests.support.provider import KEY, PRICE, asker
from tests.support.sweeps import edited, numbers

CASES = numbers(3)


def pipeline(provider, second="Answer: ", parse=str, **options):
    ask = asker(provider.url)

    def answer(n):
        return parse(ask(second + ask(f"Rewrite: {n}")))

    return ev.Sweep(answer, **{"cases": CASES} | options)


def counting(provider):
    """Make every reply differ from all before it."""
    numbered = itertools.count()
    provider.answer = lambda request: f"reply {next(numbered)}"


def sent(provider):
    """The prompts that have reached the provider since this was last asked."""
    prompts = sorted(request["messages"][-1]["content"] for request in provider.requests)
    provider.requests.clear()
    return prompts


def test_an_edit_to_the_last_step_pays_for_that_step_alone(provider):
    first = pipeline(provider).run(confirm=False)
    assert (len(sent(provider)), first.spent) == (6, pytest.approx(6 * PRICE))
    edited = pipeline(provider, "Reply: ")
    assert (edited.plan().at_most, edited.plan().cost) == (True, pytest.approx(6 * PRICE))
    result = edited.run(confirm=False)
    assert sent(provider) == [f"Reply: Rewrite: {n}" for n in range(3)]
    assert (result.spent, result.facts.new_usage.cost) == pytest.approx((3 * PRICE, 3 * PRICE))
    assert result.df["cost"].tolist() == pytest.approx([2 * PRICE] * 3)
    assert result.requests["replayed"].tolist() == [True, False] * 3
    assert first.transcript("c1").steps[1].messages[0].text == "Answer: Rewrite: 1"
    assert edited.result.spent == 0


def test_an_edit_to_the_parser_sends_nothing_also_for_the_calls_that_it_crashed_on(provider):
    crashed = pipeline(provider, parse=int).run(confirm=False)
    assert (crashed.df["error"].notna().all(), len(crashed.requests), len(sent(provider))) == (True, 6, 6)
    result = pipeline(provider, parse=str.upper, max_cost=0.001).run(confirm=False)
    assert (result.df["output"][0], sent(provider), result.spent, result.complete) == (
        "ANSWER: REWRITE: 0",
        [],
        0,
        True,
    )
    assert result.df["task_duration_s"].isna().all()


def test_retrying_a_failed_call_asks_afresh(provider):
    sweep = pipeline(provider, parse=int)
    for _ in range(2):
        assert not sweep.plan().at_most
        sweep.run(confirm=False)
        assert len(sent(provider)) == 6


@pytest.mark.parametrize(("options", "how"), [({"replay": False}, {}), ({"version": 2}, {}), ({}, {"reset": True})])
def test_each_of_these_asks_afresh(provider, options, how):
    pipeline(provider).run(confirm=False)
    sweep = pipeline(provider, parse=str.upper, **options)
    assert not sweep.plan(**how).at_most
    sweep.run(confirm=False, **how)
    assert len(sent(provider)) == 12


def test_a_reset_that_was_cut_short_still_holds_in_the_next_run(provider):
    counting(provider)
    old = set(pipeline(provider).run(confirm=False).df["output"])
    assert not pipeline(provider, max_cost=3 * PRICE).run(confirm=False, reset=True).complete
    assert old.isdisjoint(pipeline(provider).run(confirm=False).df["output"])


def test_arms_repeats_twin_cases_and_samples_stay_independent_and_each_gets_its_own_back(provider):
    counting(provider)
    ask = asker(provider.url)

    def run(join):
        cases = [{"name": name, "text": "same"} for name in "xy"]
        options = {"cases": cases, "repeats": 2, "arms": {"a": {}, "b": {}}, "confirm": False}
        return ev.sweep(lambda inputs: join([ask("same") for _ in range(3)]), **options).df["output"].tolist()

    first = run(",".join)
    assert len({reply for output in first for reply in output.split(",")}) == len(sent(provider)) == 24
    assert (run(";".join), sent(provider)) == ([output.replace(",", ";") for output in first], [])


def replayed_after_an_edit(provider, ask, **options):
    for edit in (1, 2):
        provider.requests.clear()
        result = ev.sweep(edited(ask, edit), cases=numbers(1), confirm=False, **options)
    assert result.df["error"][0] is None
    return not provider.requests


def test_a_request_that_names_state_on_the_server_is_not_replayed(provider):
    create = openai.OpenAI(base_url=provider.url, api_key=KEY).responses.create
    assert not replayed_after_an_edit(provider, lambda n: create(model="m", input="?", previous_response_id="r").id)
    tools = [{"type": "file_search", "vector_store_ids": ["v"]}]
    assert not replayed_after_an_edit(provider, lambda n: create(model="m", input="?", tools=tools).id)


def test_the_order_of_keys_does_not_matter_and_a_header_that_steers_the_model_does(provider):
    ask = asker(provider.url)
    ev.sweep(lambda n: ask(n, metadata={"a": "1", "b": "2"}), cases=numbers(1), confirm=False)
    ev.sweep(lambda n: ask(n, metadata={"b": "2", "a": "1"}), cases=numbers(1), confirm=False)
    assert len(sent(provider)) == 1
    beta = {"OpenAI-Beta": "new"}
    ev.sweep(lambda n: ask(n, metadata={"a": "1", "b": "2"}, extra_headers=beta), cases=numbers(1), confirm=False)
    assert len(sent(provider)) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_holds_a_key_is_stored_blanked_and_never_replayed(provider, project, stream):
    provider.answer = lambda request: "x" * 1050 + f" {KEY} " * 20
    create = openai.OpenAI(base_url=provider.url, api_key=KEY).chat.completions.create

    def target(n):
        return len(list(create(model="m", messages=[{"role": "user", "content": "y" * 1180 + KEY}], stream=stream)))

    assert not replayed_after_an_edit(provider, target)
    shown = str(ev.Sweep(edited(target, 2), cases=numbers(1)).result.transcript("c0"))
    assert (shown.count("[hidden]"), KEY in shown) == (21, False)


def test_a_stream_that_was_left_half_read_is_not_replayed(provider):
    create = openai.OpenAI(base_url=provider.url, api_key=KEY).chat.completions.create
    provider.between_events = lambda: time.sleep(0.02)

    def target(n):
        with create(model="m", messages=[{"role": "user", "content": "a long answer " * 3}], stream=True) as chunks:
            return next(iter(chunks)).choices[0].delta.content

    assert not replayed_after_an_edit(provider, target)


def test_a_damaged_reply_is_asked_for_again_and_that_is_said(provider, project):
    provider.answer = lambda request: "long " * 1000
    pipeline(provider, cases=numbers(1)).run(confirm=False)
    with closing(sqlite3.connect(project / ".oryxnb" / "cache.db")) as db, db:
        db.execute("DELETE FROM Cache WHERE key LIKE 'part/%'")
    assert "missing from the store" in str(pipeline(provider, cases=numbers(1)).result.transcript("c0"))
    result = pipeline(provider, parse=len, cases=numbers(1)).run(confirm=False)
    assert (result.df["output"][0], len(sent(provider))) == (5000, 4)
    assert "no longer whole in the store" in str(result)


def test_a_mock_and_the_provider_never_stand_in_for_each_other(provider):
    def fake(request):
        return httpx2.Response(200, json=replies.chat({"model": "m"}, "mocked"))

    mocked = asker(provider.url, http_client=httpx2.Client(transport=httpx2.MockTransport(fake)))
    for edit, (ask, output) in enumerate([(mocked, "mocked"), (asker(provider.url), "0"), (mocked, "mocked")]):
        result = ev.sweep(edited(ask, edit + 1), cases=numbers(1), confirm=False)
        assert (result.df["output"][0], result.transcript("c0").steps[0].reply.text) == (output, output)


def test_record_false_keeps_the_usage_and_no_text(provider, project):
    provider.answer = lambda request: "a confidential reply"
    ask = asker(provider.url)
    assert not replayed_after_an_edit(provider, lambda n: len(ask("a confidential prompt")), record=False)
    result = ev.sweep(lambda n: len(ask("a confidential prompt")), cases=numbers(1), record=False, confirm=False)
    assert result.requests["cost"].tolist() == pytest.approx([PRICE])
    assert "Its text was not kept." in str(result.transcript("c0"))
    assert not [file for file in project.rglob("*") if file.is_file() and b"confidential" in file.read_bytes()]


def test_a_judges_requests_are_shown_and_replayed_but_a_rescore_and_a_probe_ask_afresh(provider):
    ask = asker(provider.url)

    def judged(word):
        def judge(ctx):
            return word in ask(f"Is {ctx.output} good?")

        return ev.Sweep(str, cases=CASES, evaluators=[judge], metric=ev.Metric("good", "judge"))

    result = judged("good").run(confirm=False)
    assert (result.requests["by"].tolist(), len(sent(provider))) == (["judge"] * 3, 3)
    edited = judged("bad")
    assert edited.plan().at_most
    assert (edited.run(confirm=False).df["judge"].any(), sent(provider)) == (False, [])
    edited.run(confirm=False, rescore=True)
    assert len(sent(provider)) == 3
    edited.probe_judge(outputs=2, repeats=3, confirm=False)
    assert len(sent(provider)) >= 4


def test_threads_that_the_target_starts_are_followed_and_no_others(provider):
    ask, pool = asker(provider.url), ThreadPoolExecutor(2)

    async def target(n):
        own = threading.Thread(target=ask, args=(f"thread {n}",))
        own.start()
        await asyncio.to_thread(own.join)
        await asyncio.get_running_loop().run_in_executor(None, ask, f"loop {n}")
        return await asyncio.wrap_future(pool.submit(ask, f"pool {n}"))

    with pool:
        result = ev.sweep(target, cases=CASES, ignore=["pool"], confirm=False)
        assert pool.submit(ask, "pool 1").result() == "pool 1"
    for n in range(3):
        assert [s.reply.text for s in result.transcript(f"c{n}").steps] == [f"thread {n}", f"loop {n}", f"pool {n}"]
    assert len(provider.requests) == 10


def test_a_price_that_the_target_works_out_itself_is_not_paid_again_on_a_replay(provider):
    ask = asker(provider.url)

    def target(n):
        increment_eval_metric("input_tokens", 1000)
        increment_eval_metric("cost", 0.01)
        return ask(n)

    for edit, spent in ((1, 0.01), (2, 0)):
        result = ev.sweep(edited(target, edit), cases=numbers(1), confirm=False)
        assert (result.df["cost"][0], result.spent) == (0.01, spent)
