"""The limit holds for each request, whoever sends it, and what it cuts short is not bought again."""

import asyncio
import queue
import socket
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from multiprocessing.pool import ThreadPool

import openai
import pytest
from pydantic_ai import Agent, Tool

import oryxnb as ev
from oryxnb._engine.run import dispatch
from tests.benchmarks.week import week
from tests.support.provider import KEY, PRICE, Meter, asker, echo, model
from tests.support.sweeps import numbers
from tests.support.terminal import answering

CENT = 0.01


def said(text):
    return [{"role": "user", "content": str(text)}]


def stepping(url):
    def target(n, steps):
        with openai.OpenAI(base_url=url, api_key=KEY, max_retries=0) as client:
            for step in range(steps):
                client.chat.completions.create(model="gpt-4o", messages=said(f"{n} {step}"))
        return n

    return target


def distinct(provider):
    return len({str(request) for request in provider.requests})


def test_max_cost_holds_inside_a_call_and_the_call_resumes(provider):
    meter = Meter(provider, CENT)
    options = {"cases": numbers(2), "steps": 25, "confirm": False}
    result = ev.sweep(stepping(provider.url), max_cost=0.10, **options)
    assert (meter.dollars, result.spent) == pytest.approx((0.10, 0.10))
    assert (result.complete, len(result.df), result.facts.stop) == (False, 0, "max_cost")
    result = ev.sweep(stepping(provider.url), **options)
    assert (len(provider.requests), result.spent) == (50, pytest.approx(0.40))
    assert result.df["cost"].tolist() == pytest.approx([0.25, 0.25])


def test_an_approved_bill_is_a_limit_and_the_run_asks_again(provider, monkeypatch, capsys):
    meter, target = Meter(provider, CENT), stepping(provider.url)

    def sweep(steps):
        return ev.Sweep(target, cases=numbers(7), arms={"agent": {"steps": steps}})

    assert sweep(1).plan().limit == 5
    sweep(1).run(confirm=False)
    assert sweep(1).plan().limit is None
    plan, meter.charges = sweep(31).plan(), []
    assert (plan.cost, plan.limit) == pytest.approx((0.07, 0.57))
    assert ("pauses at $0.57" in str(plan), "at most" in str(plan).lower()) == (True, False)

    answering(monkeypatch, "y", "n")
    with pytest.raises(ev.Declined):
        sweep(31).run()
    assert meter.dollars == pytest.approx(0.57)
    assert "could pass the approved limit of $0.57" in capsys.readouterr().err
    assert sweep(31).plan().cost > 0.57

    answering(monkeypatch, *"yyyyy")
    due, result = sweep(31).plan().new_calls, sweep(31).run()
    assert (result.complete, result.new_calls, result.spent) == (True, due, pytest.approx(2.10 - 0.57))
    assert len(provider.requests) == distinct(provider) == 7 * 31


def test_confirm_false_has_only_max_cost_and_a_check_has_a_limit(provider):
    meter = Meter(provider, 1.0)
    sweep = ev.Sweep(stepping(provider.url), cases=numbers(1), steps=8)
    assert ("limit of $5.00" in sweep.check().error, meter.dollars) == (True, 5)
    assert (sweep.run(confirm=False).complete, meter.dollars) == (True, 8)
    assert ev.Sweep(str, cases=numbers(1), max_cost=2).plan().limit == 2


def test_a_reset_that_pauses_resumes_with_its_own_replies(provider, monkeypatch):
    meter = Meter(provider, 0.001)
    sweep = ev.Sweep(stepping(provider.url), cases=numbers(2), steps=4)
    sweep.run(confirm=False)
    meter = Meter(provider, 0.2)
    answering(monkeypatch, *"yyyyy")
    assert (sweep.run(reset=True).spent, meter.dollars) == pytest.approx((1.6, 1.6))


def test_a_model_with_no_price_cannot_loop_past_an_approved_bill(provider, monkeypatch):
    ask = asker(provider.url)
    answering(monkeypatch, "y", "n")
    with pytest.raises(ev.Declined):
        ev.sweep(lambda n: [ask("word " * step, "home-made") for step in range(2000)], cases=numbers(1))
    assert 100 < len(provider.requests) < 500


def test_a_request_whose_body_alone_passes_the_cap_is_not_sent(provider):
    ask = asker(provider.url)
    result = ev.sweep(lambda n: ask("word " * 100_000, "gpt-4o"), cases=numbers(1), max_cost=0.10, confirm=False)
    assert (provider.requests, result.spent, result.complete) == ([], 0, False)


def test_requests_go_one_at_a_time_until_there_is_a_price_and_the_wait_is_no_latency(provider):
    meter, provider.delay = Meter(provider, CENT), 0.3
    client = openai.AsyncOpenAI(base_url=provider.url, api_key=KEY)

    async def target(n, width):
        await asyncio.gather(*(client.chat.completions.create(model="gpt-4o", messages=said(k)) for k in range(width)))

    ev.sweep(target, cases=numbers(1), width=50, max_cost=0.10, confirm=False)
    assert meter.dollars == pytest.approx(0.10)
    row = ev.sweep(target, cases=numbers(1), width=4, max_cost=1, reset=True, confirm=False).df.iloc[0]
    assert row["total_duration_s"] - row["task_duration_s"] >= 0.25


def test_a_request_made_while_a_stream_is_open_does_not_wait_for_it_forever(provider):
    create = openai.OpenAI(base_url=provider.url, api_key=KEY).chat.completions.create

    def target(n):
        with create(model="gpt-4o-mini", messages=said(n), stream=True, stream_options={"include_usage": True}) as flow:
            create(model="gpt-4o-mini", messages=said("meanwhile"))
            return len(list(flow))

    assert ev.sweep(target, cases=numbers(2), max_cost=1, confirm=False).spent == pytest.approx(4 * PRICE)


def test_a_sync_client_that_blocks_the_loop_does_not_wait_for_a_request_on_it(provider):
    client, ask, provider.delay = openai.AsyncOpenAI(base_url=provider.url, api_key=KEY), asker(provider.url), 0.2

    async def target(n):
        first = asyncio.ensure_future(client.chat.completions.create(model="gpt-4o-mini", messages=said(n)))
        while not provider.requests:
            await asyncio.sleep(0.01)
        return ask("blocking"), (await first).id

    result = ev.sweep(target, cases=numbers(1), max_cost=1, ignore=["provider"], confirm=False)
    assert result.spent == pytest.approx(2 * PRICE)


@pytest.mark.parametrize(("more", "most"), [({}, 0.61), ({"max_tokens": 30_000}, 0.50)])
def test_time_outs_followed_by_a_fallback_keep_their_reserves(provider, more, most):
    meter = Meter(provider, lambda request: 0.30 if request["model"] == "gpt-4o" else 0.003)
    provider.delay, ask = (lambda request: 1 if request["model"] == "gpt-4o" else 0), asker(provider.url)

    def target(n):
        try:
            return ask(n, "gpt-4o", timeout=0.1, **more)
        except openai.APITimeoutError:
            return ask(n)

    result = ev.sweep(target, cases=numbers(20), max_cost=0.50, confirm=False)
    assert (0.30 < meter.dollars <= most, result.spent) == (True, None)
    assert "got no answer" in result.facts.stop_detail


class Worker:
    """An app's one thread for model requests. It starts when it is first needed, unless it is told to."""

    def __init__(self, ask):
        self._ask, self._jobs, self._lock, self.thread = ask, queue.Queue(), threading.Lock(), None

    def start(self):
        with self._lock:
            if self.thread is None:
                self.thread = threading.Thread(target=self._serve, daemon=True)
                self.thread.start()
        return self

    def _serve(self):
        while True:
            text, answer = self._jobs.get()
            try:
                answer.set_result(self._ask(text, "gpt-4o"))
            except Exception as error:
                answer.set_exception(error)

    def ask(self, text):
        self.start()._jobs.put((text, answer := Future()))
        return answer.result()


@pytest.mark.parametrize("started", [True, False])
def test_a_shared_workers_requests_are_counted_and_capped_and_are_no_calls_own(provider, started):
    meter, ask = Meter(provider, lambda request: 0.05 if request["model"] == "gpt-4o" else 0.0006), asker(provider.url)
    worker = Worker(ask).start() if started else Worker(ask)
    options = {"cases": numbers(12), "ignore": ["worker"], "name": "app"}

    def target(n):
        return ask(n) + worker.ask(n)

    result = ev.sweep(target, max_cost=0.12, confirm=False, **options)
    assert (0.10 < meter.dollars <= 0.12, result.spent) == (True, pytest.approx(meter.dollars))
    assert result.df["error"].isna().all()

    sweep, meter.charges = ev.Sweep(target, **options), []
    result = sweep.run(confirm=False)
    assert (result.complete, result.spent, "cost" in result.df) == (True, pytest.approx(meter.dollars), False)
    assert "outlives the calls" in str(sweep.plan())
    sent, found = len(provider.requests), sweep.verify()
    assert (found.checked, found.unverifiable, len(provider.requests)) == (0, 12, sent)
    assert worker.ask("outside") == "outside"


def test_calls_that_end_before_the_one_that_started_the_worker_have_no_cost_either(provider):
    ask, others = asker(provider.url), threading.Event()
    worker = Worker(ask)

    def target(n):
        first = worker.thread is None
        worker.start()
        answer = ask(n) + worker.ask(n)
        if first:
            others.wait(5)
            time.sleep(0.2)
        others.set()
        return answer

    result = ev.sweep(target, cases=numbers(3), ignore=["worker", "others"], confirm=False)
    assert (result.df["error"].isna().all(), "cost" in result.df) == (True, False)


def test_verifying_refuses_a_shared_worker_that_the_code_has_come_to_use(provider):
    ask, uses = asker(provider.url), []
    worker = Worker(ask).start()
    sweep = ev.Sweep(lambda n: ask(n) + (worker.ask(n) if uses else ""), cases=numbers(4), ignore=["worker", "uses"])
    sweep.run(confirm=False)
    uses.append(True)
    found = sweep.verify()
    assert (found.unverifiable, len(provider.requests), worker.thread.is_alive()) == (4, 4, True)


def test_a_time_out_does_not_kill_the_worker_that_its_call_started(provider):
    provider.delay = lambda request: 0.8 if len(provider.requests) == 1 else 0
    worker = Worker(asker(provider.url))
    result = ev.sweep(
        lambda n: worker.ask(n), cases=numbers(4), timeout=0.5, concurrency=1, ignore=["worker"], confirm=False
    )
    assert result.df["output"].tolist() == ["0", "1", "2", "3"]


@pytest.mark.parametrize("cap", [0.025, 0.105])
def test_a_task_that_serves_every_call_is_counted_and_survives_the_limit(provider, cap):
    meter, jobs = Meter(provider, CENT), []
    create = openai.AsyncOpenAI(base_url=provider.url, api_key=KEY).chat.completions.create

    async def serve(waiting):
        while True:
            text, answer = await waiting.get()
            try:
                answer.set_result((await create(model="gpt-4o", messages=said(text))).id)
            except Exception as error:
                answer.done() or answer.set_exception(error)

    async def target(n):
        with socket.create_server(("127.0.0.1", 0)) as service:  # As a tool would.
            socket.create_connection(service.getsockname()).close()
        if not jobs:
            jobs.extend([waiting := asyncio.Queue(), asyncio.ensure_future(serve(waiting))])
        for step in range(4):
            jobs[0].put_nowait((f"{n} {step}", answer := asyncio.get_running_loop().create_future()))
            await answer

    options = {"cases": numbers(4), "ignore": ["jobs"], "confirm": False}
    result = ev.sweep(target, max_cost=cap, **options)
    assert (meter.dollars, result.spent) == pytest.approx((cap - 0.005, cap - 0.005))
    assert ev.sweep(target, max_cost=1, **options).df["error"].tolist() == [None] * 4
    jobs[1].get_loop().call_soon_threadsafe(jobs[1].cancel)

    jobs.clear()
    meter.charges, provider.delay = [], 0.01
    result = ev.sweep(target, reset=True, **options | {"cases": numbers(30)})
    assert (result.spent, "cost" in result.df) == (pytest.approx(meter.dollars), False)
    jobs[1].get_loop().call_soon_threadsafe(jobs[1].cancel)


@pytest.mark.parametrize("in_pool", [True, False])
def test_work_that_a_call_does_not_wait_for_is_its_own_and_is_capped(provider, in_pool):
    meter, ask, pool, provider.delay = Meter(provider, CENT), asker(provider.url), ThreadPoolExecutor(1), 0.05

    def title(n):
        time.sleep(0.02)
        ask(f"title {n}", "gpt-4o")

    def target(n):
        answer = ask(n, "gpt-4o")
        pool.submit(title, n) if in_pool else threading.Thread(target=title, args=[n]).start()
        return answer

    sweep = ev.Sweep(target, cases=numbers(6), max_cost=0.065)
    result, found = sweep.run(confirm=False), sweep.verify()
    pool.shutdown()
    assert (result.df["cost"].tolist(), result.spent) == (pytest.approx([0.02] * 3), pytest.approx(0.06))
    assert (found.checked, found.changed, meter.dollars) == (3, [], pytest.approx(0.06))


def test_a_job_that_starts_after_the_run_stays_under_its_limit(provider):
    meter, ask, pool, ended = Meter(provider, CENT), asker(provider.url), ThreadPoolExecutor(1), threading.Event()

    def target(n):
        pool.submit(lambda: ended.wait() and [ask(k, "gpt-4o") for k in range(9)])
        return ask(n, "gpt-4o")

    result = ev.sweep(target, cases=numbers(1), max_cost=0.03, confirm=False)
    ended.set()
    pool.shutdown()
    assert (result.spent, "cost" in result.df, meter.dollars) == (None, False, pytest.approx(0.03))


def test_a_call_that_asks_no_model_costs_nothing_under_a_cap(provider):
    ask = asker(provider.url)
    result = ev.sweep(lambda n: ask(n) if n == 7 else "From the FAQ.", cases=numbers(12), max_cost=1, confirm=False)
    assert (result.complete, result.spent) == (True, pytest.approx(PRICE))
    judged = ev.sweep(str, cases=numbers(3), evaluators=[lambda ctx: ask(ctx.output)], max_cost=1, confirm=False)
    assert (judged.complete, judged.spent) == (True, pytest.approx(3 * PRICE))


def test_an_agent_that_the_limit_cuts_short_has_a_known_spend(provider):
    meter = Meter(provider, CENT, lambda request: {"name": "again", "arguments": {}})
    agent = Agent(model(provider.url, "gpt-4o"), tools=[Tool(lambda: "Go on.", name="again")])
    result = ev.sweep(lambda n: agent.run_sync("Hi").output, cases=numbers(2), max_cost=0.05, confirm=False)
    assert (meter.dollars, result.spent) == pytest.approx((0.05, 0.05))


def test_a_judgement_of_a_pair_that_the_limit_cuts_short_resumes(provider):
    Meter(provider, CENT)
    ask = asker(provider.url)

    def judge(inputs, first, second):
        return ask(ask(first + second, "gpt-4o") + "?", "gpt-4o") and "tie"

    options = {"cases": numbers(1), "k": ["a", "b"], "evaluators": [ev.prefer(judge)], "confirm": False}
    ev.sweep(lambda n, k: k, max_cost=0.01, **options)
    assert len(provider.requests) == 1
    assert (ev.sweep(lambda n, k: k, **options).complete, len(provider.requests)) == (True, 4)


def test_the_main_threads_own_requests_are_not_the_sweeps(provider):
    ask, provider.delay = asker(provider.url), 0.05

    async def both():
        run = asyncio.ensure_future(ev.Sweep(ask, cases=numbers(16)).run_async(confirm=False))
        while not provider.requests:
            await asyncio.sleep(0.01)
        ask("mine")
        return await run

    result = asyncio.run(both())
    assert (result.spent, result.df["cost"].notna().all()) == (pytest.approx(16 * PRICE), True)


@pytest.mark.parametrize("retries", [0, 2])
def test_holding_back_inside_a_thread_pool_ends_the_call_and_sends_nothing_later(provider, retries):
    meter, ask = Meter(provider, CENT), asker(provider.url, max_retries=retries)

    def target(n):
        with ThreadPool(2) as pool:
            return pool.map(lambda k: ask(k, "gpt-4o"), range(30), chunksize=1)

    result = ev.sweep(target, cases=numbers(1), max_cost=0.05, confirm=False)
    time.sleep(retries)
    assert (meter.dollars, result.facts.stop) == (pytest.approx(0.05), "max_cost")


def test_a_call_that_waits_for_a_thread_that_was_refused_is_abandoned(provider):
    Meter(provider, CENT)
    ask = asker(provider.url)

    def target(n):
        answers = queue.Queue()
        threading.Thread(target=lambda: answers.put([ask(k, "gpt-4o") for k in range(9)])).start()
        return answers.get()

    assert ev.sweep(target, cases=numbers(1), max_cost=0.03, confirm=False).spent == pytest.approx(0.03)


def test_what_code_makes_of_a_refusal_is_no_answer(provider):
    Meter(provider, CENT)
    ask = asker(provider.url)

    def target(n):
        try:
            return [ask(k, "gpt-4o") for k in range(9)]
        except BaseException:
            return "fallback"

    assert len(ev.sweep(target, cases=numbers(1), max_cost=0.03, confirm=False).df) == 0


def test_the_cap_holds_inside_calls_in_other_processes(provider):
    meter = Meter(provider, CENT)
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        options = {"cases": numbers(4), "steps": 10, "executor": pool, "confirm": False}
        result = ev.sweep(stepping(provider.url), max_cost=0.05, **options)
        assert (meter.dollars, result.spent) == pytest.approx((0.05, 0.05))
        result = ev.sweep(stepping(provider.url), max_cost=0.36, **options)
    assert (result.complete, result.spent, len(provider.requests)) == (True, pytest.approx(0.35), 40)


@pytest.mark.parametrize("retries", [0, 1])
def test_an_outage_at_the_last_step_buys_no_step_again_and_is_not_the_arms_cost(provider, retries):
    meter = Meter(
        provider, CENT, lambda request: (503, {"Retry-After": 0}) if len(provider.requests) == 10 else echo(request)
    )
    sweep = ev.Sweep(stepping(provider.url), cases=numbers(1), steps=10, retries=retries)
    result = sweep.run(confirm=False)
    assert result.requests["replayed"].sum() == 0
    assert (sweep.run(confirm=False).df["cost"][0], meter.dollars) == pytest.approx((0.10, 0.10))
    assert sweep.verify().checked == 1


def test_an_outage_among_requests_sent_at_once_keeps_the_others(provider):
    provider.answer = lambda request: (503, {"Retry-After": 0}) if len(provider.requests) == 3 else "Fine"
    client, provider.delay = openai.AsyncOpenAI(base_url=provider.url, api_key=KEY, max_retries=0), 0.3

    async def target(n):
        await asyncio.gather(*(client.chat.completions.create(model="gpt-4o-mini", messages=said(k)) for k in range(5)))

    assert (ev.sweep(target, cases=numbers(1), confirm=False).spent, len(provider.requests)) == (
        pytest.approx(5 * PRICE),
        6,
    )


def test_a_failure_of_unchanged_code_asks_afresh(provider):
    ask = asker(provider.url)
    provider.answer = lambda request: "7" if len(provider.requests) > 1 else "seven"
    sweep = ev.Sweep(lambda n: int(ask(n)), cases=numbers(1))
    assert [sweep.run(confirm=False).df["error"].notna()[0] for _ in range(2)] == [True, False]


def test_an_interrupted_call_keeps_what_it_was_answered(provider):
    provider.delay = lambda request: 2 if len(provider.requests) == 4 else 0
    sweep = ev.Sweep(stepping(provider.url), cases=numbers(1), steps=6)

    async def interrupted():
        run = asyncio.ensure_future(sweep.run_async(confirm=False))
        while len(provider.requests) < 4:
            await asyncio.sleep(0.01)
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(interrupted())
    assert sweep.run(confirm=False).requests["replayed"].tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize("look", [ev.Sweep.run, ev.Sweep.plan])
def test_a_renamed_arm_keeps_its_replies(provider, look):
    ask = asker(provider.url)

    def sweep(name, parser):
        return ev.Sweep(lambda n, parse: parse(ask(n)), cases=numbers(3), arms={name: {"parse": parser}}, name="app")

    sweep("draft", str).run(confirm=False)
    look(sweep("second", str))
    look(sweep("final", str))
    assert (sweep("final", int).run(confirm=False).spent, len(provider.requests)) == (0, 3)
    assert sweep("unrelated", float).run(confirm=False).spent == pytest.approx(3 * PRICE)


def test_a_week_of_edits_buys_each_distinct_request_once(provider):
    paid, least = week(provider, "store")
    assert sum(paid.values()) == pytest.approx(least)


def test_arms_that_are_alike_share_no_replies_after_a_change_of_order(provider):
    ask, provider.answer = asker(provider.url), lambda request: str(len(provider.requests))

    def outputs(names, parser):
        arms = {name: {"parse": parser} for name in names}
        return ev.sweep(lambda n, parse: parse(ask(n)), cases=numbers(1), arms=arms, confirm=False).df["output"]

    outputs("ab", str), outputs("ba", str)
    assert (sorted(outputs("ba", int)), len(provider.requests)) == ([1, 2], 2)


def test_a_sync_call_that_timed_out_keeps_its_slot():
    running, most = [], []

    def target(n):
        running.append(n)
        most.append(len(running))
        time.sleep(0.3)
        running.remove(n)

    options = {"timeout": 0.05, "retries": 0, "concurrency": 2, "ignore": ["running", "most"], "max_failure_rate": 1}
    assert len(ev.sweep(target, cases=numbers(6), confirm=False, **options).df) == 6
    assert max(most) == 2


def test_calls_that_never_end_stop_the_run_once_they_fill_every_slot(monkeypatch):
    monkeypatch.setattr(dispatch, "_STUCK_S", 0.1)
    result = ev.sweep(
        lambda n: time.sleep(3600), cases=numbers(5), timeout=0.05, retries=0, concurrency=2, confirm=False
    )
    assert (len(result.df), "fill every slot" in result.facts.stop_detail) == (2, True)
