import asyncio
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

import oryxnb as ev
from oryxnb._engine.capture import private_names
from tests.support.sweeps import numbers


@pytest.mark.parametrize("name", private_names.PRIVATE_NAMES)
def test_each_private_name_is_still_upstream(name):
    assert private_names.current(name) is not None


def test_a_private_name_that_goes_stops_a_run_before_any_call_and_not_the_import():
    script = """
from pydantic_evals.evaluators import agentic
del agentic._is_tool_call_span
import oryxnb as ev
try:
    ev.sweep(print, cases=[{"text": "called"}], confirm=False)
except ev.SetupError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "which lack pydantic_evals.evaluators.agentic._is_tool_call_span" in done.stdout, done.stderr
    assert "called" not in done.stdout


def test_a_quick_sync_evaluator_may_start_a_loop_late_in_the_run():
    seen = []

    def usually_quick(ctx):
        seen.append(1)
        return asyncio.run(asyncio.sleep(0.01, True)) if len(seen) % 200 == 0 else True

    df = ev.sweep(str, cases=numbers(400), evaluators=[usually_quick], ignore=["seen"], confirm=False).df
    assert df["usually_quick"].tolist() == [True] * 400


def test_an_async_target_that_blocks_the_loop_does_not_make_evaluators_time_out():
    async def target(n):
        time.sleep(1)
        return n

    options = {"evaluators": [lambda ctx: True], "timeout": 1.5, "retries": 0, "concurrency": 4}
    df = ev.sweep(target, cases=numbers(8), confirm=False, **options).df
    assert df["evaluator_errors"].tolist() == [0] * 8


def test_each_call_gets_an_argument_as_declared_and_shares_what_it_holds():
    class Client:
        def __deepcopy__(self, memo):
            raise AssertionError("A client was copied.")

    def target(n, history):
        history["turns"].append(n)
        history["seen"][0].add(n)
        return f"{len(history['turns'])} {len(history['seen'][0])} {id(history['client'])}"

    history = {"turns": ["system"], "seen": (set(),), "client": Client()}
    df = ev.sweep(target, cases=numbers(5), history=ev.named(one=history), confirm=False).df
    assert set(df["output"]) == {f"2 1 {id(history['client'])}"}
    assert history["turns"] == ["system"]


def test_a_closed_loop_says_to_make_the_target_async():
    first = threading.local()

    async def ask():
        first.loop = getattr(first, "loop", None) or asyncio.get_running_loop()
        first.loop.call_soon(int)

    def target(n):
        asyncio.run(ask())
        return asyncio.run(ask())

    error = ev.sweep(target, cases=numbers(1), ignore=["first"], confirm=False).df["error"][0]
    assert "Event loop is closed" in error
    assert "Make the target async" in error


async def with_failing_tool():
    async def tool():
        await asyncio.sleep(0)
        raise ValueError("tool failed")

    async with asyncio.TaskGroup() as group:
        group.create_task(tool())


def test_a_failing_child_of_a_task_group_fails_only_its_row():
    async def target(n):
        if n == 1:
            await with_failing_tool()
        return n

    df = ev.sweep(target, cases=numbers(4), concurrency=1, confirm=False).df
    assert df["error"].notna().tolist() == [False, True, False, False]


async def hangs_after_a_failed_tool(_):
    with suppress(ExceptionGroup):
        await with_failing_tool()
    await asyncio.sleep(60)


async def falls_back_when_cancelled(_):
    with suppress(asyncio.CancelledError):
        await asyncio.sleep(60)
    return "fallback"


@pytest.mark.parametrize("target", [hangs_after_a_failed_tool, falls_back_when_cancelled])
def test_a_call_past_its_time_is_a_time_out_whatever_it_does_with_cancellations(target):
    df = ev.sweep(target, cases=numbers(2), timeout=0.2, retries=0, concurrency=1, confirm=False).df
    assert df["error"].tolist() == ["TimeoutError: no answer within timeout=0.2 s"] * 2
