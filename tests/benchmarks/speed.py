"""oryxnb beside bare pydantic-evals, which stores nothing, and beside Inspect AI where that is installed.

Run as `python -m tests.benchmarks.speed`, or with `million` for the largest sweep alone. Each measure has a process
of its own, with its imports left out.
Exits with 1 if a limit is missed.
"""

import asyncio
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from statistics import median

from pydantic_evals import Case, Dataset

import oryxnb as ev
from tests.support.data import CHECKOUT
from tests.support.views import page, press

ARMS, REPEATS, CALLS, ROUNDS = ["a", "b"], 3, 12_000, 11
LATENCY, CROWD, SLOW_CALLS = 0.2, 64, 6_000


async def target(n, side):
    return f"{n:>10} {side} ".ljust(500, "x")


async def slow_target(n, side):
    await asyncio.sleep(LATENCY)
    return await target(n, side)


def correct(ctx):
    return ctx.output.split()[0] == ctx.expected_output


def cases_for(calls):
    return [Case(name=f"c{n}", inputs=n, expected_output=str(n)) for n in range(calls // len(ARMS) // REPEATS)]


def sweep_of(function, cases, concurrency=10):
    options = {"evaluators": [correct], "metric": ev.Metric("accuracy", "correct"), "repeats": REPEATS, "side": ARMS}
    return ev.Sweep(function, cases=cases, concurrency=concurrency, **options)


def bare(cases):
    dataset = Dataset(name="bare", cases=cases, evaluators=[correct])

    async def both():
        for side in ARMS:

            async def task(n, side=side):
                return await target(n, side)

            await dataset.evaluate(task, repeat=REPEATS, max_concurrency=10, progress=False)

    return lambda: asyncio.run(both())


def cold(cases):
    return lambda: sweep_of(target, cases).run(confirm=False).df


def warm(cases):
    return lambda: str(sweep_of(target, cases).run().verdict())


def plan(cases):
    return lambda: str(sweep_of(target, cases).plan())


def panel(cases):
    ev.widget(ev.Metric("imports", "aside"))
    return lambda: ev.widget(sweep_of(target, cases))


def with_panel(cases):
    sweep = sweep_of(slow_target, cases, CROWD)
    panel = ev.widget(sweep)

    page(panel).select("button[data-action]:not([disabled])")  # The first selector compiles its parser.

    def press_run():
        press(panel, r"^Run [0-9,]+ call")
        while 'data-action="stop"' in panel.html:
            time.sleep(0.01)

    return press_run


def inspect(cases):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import includes
    from inspect_ai.solver import solver

    @solver
    def answer(side):
        async def solve(state, generate):
            state.output = ModelOutput.from_content("mockllm/model", await target(int(state.input_text), side))
            return state

        return solve

    samples = [Sample(input=str(case.inputs), target=case.expected_output) for case in cases]
    tasks = [inspect_ai.Task(dataset=samples, solver=answer(s), scorer=includes(), epochs=REPEATS) for s in ARMS]
    return lambda: inspect_ai.eval(tasks, model="mockllm/model", max_samples=10, display="none")


def measure_here(name, calls):
    work = globals()[name](cases_for(calls))
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"cpu": cpu, "wall": wall, "memory": memory}))


def measure(name, folder, calls=CALLS):
    command = [sys.executable, "-m", "tests.benchmarks.speed", name, str(calls)]
    env = os.environ | {"PYTHONPATH": str(CHECKOUT), "ORYXNB_STORE": f"{folder}/store"}
    return json.loads(subprocess.check_output(command, cwd=folder, env=env).splitlines()[-1])


def one_round():
    with tempfile.TemporaryDirectory() as folder:
        found = {name: measure(name, folder) for name in ("bare", "cold", "warm", "plan", "panel")}
        return found | {f"{name}, 5 new cases": measure(name, folder, CALLS + 30) for name in ("plan", "panel")}


def with_slow_calls():
    with tempfile.TemporaryDirectory() as folder:
        return measure("with_panel", folder, SLOW_CALLS)["wall"]


def report(limits):
    for what, value, limit in limits:
        print(f"{what}: {value:.3f} (at most {limit:.3g}){'' if value <= limit else '  MISSED'}")
    return int(any(value > limit for _, value, limit in limits))


def million():
    with tempfile.TemporaryDirectory() as folder:
        found = {name: measure(name, folder, 1_000_000) for name in ("cold", "warm")}
    return report([(f"{name}, {each['wall']:.0f} s, GB", each["memory"] / 1e9, 4) for name, each in found.items()])


def main():
    rounds = [one_round() for _ in range(ROUNDS)]

    def typical(name, what):
        return median(each[name][what] for each in rounds)

    slow = median(with_slow_calls() for _ in range(ROUNDS))
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        large = measure("cold", one, 10 * CALLS)
        print(f"bare pydantic-evals, {CALLS:,} calls: {typical('bare', 'cpu'):.2f} s of CPU")
        if importlib.util.find_spec("inspect_ai"):
            peer = measure("inspect", other, CALLS // 10)["cpu"] * 10
            print(f"Inspect AI, CPU for each of {CALLS // 10:,} calls: {peer / typical('bare', 'cpu'):.0f} x bare")
    limits = [
        ("cold run, CPU, x bare", typical("cold", "cpu") / typical("bare", "cpu"), 1.2),
        *[
            (f"{name}, wall time, x bare", typical(name, "wall") / typical("bare", "wall"), 1 / 20)
            for name in rounds[0]
            if name.startswith(("warm", "plan", "panel"))
        ],
        ("200 ms calls with the panel, wall time, x ideal", slow / (SLOW_CALLS * LATENCY / CROWD), 1.04),
        ("ten times the calls, x the time", large["wall"] / typical("cold", "wall"), 12),
        ("ten times the calls, GB", large["memory"] / 1e9, 1),
    ]
    return report(limits)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [name, calls]:
            measure_here(name, int(calls))
        case ["million"]:
            sys.exit(million())
        case _:
            sys.exit(main())
