from concurrent.futures import ThreadPoolExecutor

import pytest

import oryxnb as ev
from tests.support.kernel import kernel
from tests.support.sweeps import correct, numbers

CLUSTER = """
import os, signal, time
from dataclasses import dataclass
from pathlib import Path
from distributed import Client, LocalCluster
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
from pydantic_evals import increment_eval_metric
from pydantic_evals.evaluators import MaxModelRequests
import oryxnb as ev

client = Client(LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None))
Path("suffix.txt").write_text("!")

@dataclass
class Reply:
    text: str

async def target(inputs, side):
    increment_eval_metric("steps", 2)
    said = (await Agent(TestModel()).run(side)).output
    return Reply(f"{inputs['n']} {said}{Path('suffix.txt').read_text()}")

def typed(ctx):
    return isinstance(ctx.output, Reply)

def slow(inputs):
    time.sleep(0.05)
    return os.getpid()

def cases(count):
    return [{"n": n} for n in range(count)]

options = dict(cases=cases(4), evaluators=[typed, MaxModelRequests(1)], side=["a", "b"], repeats=2)
def steady(df):
    return df.drop(columns=["task_duration_s", "total_duration_s"])
"""


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    with kernel(tmp_path_factory.mktemp("dask")) as running:
        running.run(CLUSTER)
        yield running
        running.run("client.cluster.close()")


def test_dask_gives_the_frame_and_the_keys_of_a_local_run(cells):
    printed = cells.run("""
remote = ev.sweep(target, executor=client, confirm=False, **options).df
local = ev.sweep(target, store="local", confirm=False, **options).df
print(steady(remote).equals(steady(local)), remote[["typed", "MaxModelRequests"]].all(axis=None), remote["steps"].sum())
print(remote["input_tokens"].notna().all(), ev.Sweep(target, **options).plan().new_calls)
Path("suffix.txt").write_text("?")
print(ev.Sweep(target, **options).plan().new_calls)
""")
    assert printed.split() == ["True", "True", "32", "True", "0", "16"]


def test_stop_works_and_killing_a_worker_loses_no_stored_call(cells):
    printed = cells.run("""
sweep = ev.Sweep(slow, cases=cases(150), executor=client)
buttons = ev.widget(sweep).children[2]
def wait(until):
    while not until(): time.sleep(0.05)
def idle():
    return not buttons.children or buttons.children[0].description == "Check one call"

buttons.children[1].click()
wait(lambda: sweep.plan().cached_calls > 10)
buttons.children[0].click()
wait(idle)
before = sweep.result.df
time.sleep(0.6)
buttons.children[1].click()
os.kill(int(before["output"][0]), signal.SIGKILL)
wait(idle)
after = sweep.run(confirm=False).df
print(len(before) < 150, os.getpid() in set(after["output"]), after["error"].notna().sum(), len(after))
print(after.set_index("case_name")["output"][before["case_name"]].tolist() == before["output"].tolist())
""")
    assert printed.split() == ["True", "False", "0", "150", "True"]


def test_a_process_pool_runs_functions_from_cells(cells):
    printed = cells.run("""
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
with ProcessPoolExecutor(1, get_context("spawn")) as pool:
    df = ev.sweep(slow, cases=cases(3), executor=pool, store="pool", confirm=False).df
print(df["output"].nunique(), os.getpid() in set(df["output"]))
""")
    assert printed == "1 False"


def test_what_cannot_travel_is_refused_before_any_call(cells):
    with pytest.raises(Exception, match="cannot be sent to the executor's workers"):
        cells.run("""
import threading
lock = threading.Lock()
ev.sweep(lambda inputs: lock.locked(), cases=cases(1), executor=client, confirm=False)
""")


def test_a_thread_pool_is_an_executor_too():
    with ThreadPoolExecutor(2) as pool:
        result = ev.sweep(lambda n: 2 * n, cases=numbers(5), evaluators=[correct], executor=pool, confirm=False)
    assert result.df["correct"].tolist() == [True] * 5
