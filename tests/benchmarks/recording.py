"""What recording costs: CPU beside the bare openai SDK, room in the store, a stream's first chunk, and a check.

python -m tests.benchmarks.recording
"""

import asyncio
import multiprocessing
import sqlite3
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai

import oryxnb as ev
from oryxnb._engine.capture import tracing
from oryxnb._engine.capture.attempt import Attempt, _add_requests, _add_usage
from oryxnb._gateway import attribution
from oryxnb._gateway.budget import Budget
from oryxnb._gateway.request_log import Recording, RequestLog
from oryxnb._store.requests import Packer
from tests.support.provider import KEY, Provider
from tests.support.sweeps import numbers

SYSTEM = "".join(f"Rule {n}: answer as the handbook says.\n" for n in range(600))[:20_000]
ANSWER = "The order has shipped, and should be with you by Tuesday. " * 4
PAIRS, CALLS, GAP_S = 1500, 10_000, 0.01


def serve(address):
    server = Provider()
    server.answer = lambda request: server.requests.clear() or ANSWER
    server.between_events = lambda: time.sleep(GAP_S)
    address.put(server.url)
    server.serve_forever()


def asking(url, system):
    create = openai.OpenAI(base_url=url, api_key=KEY).chat.completions.create

    def ask(n, **more):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": f"Where is order {n}?"}]
        return create(model="gpt-4o-mini", messages=messages, **more)

    return ask


def cpu(ask, budget):
    """Bare and recorded calls by turns. A recorded one is admitted, read, priced, summed and packed for the store."""
    packer, bare, recorded = Packer(), [], []
    for n in range(PAIRS):
        start = time.process_time()
        ask(n)
        bare.append(time.process_time() - start)
        with tracing.Capture() as captured:
            start, attempt = time.process_time(), Attempt()
            with attribution.RequestScope(log := RequestLog(Recording(budget=budget))):
                ask(n)
            _add_requests(attempt, log)
            _add_usage(attempt, captured, {})
            packer.packed("request", attempt.requests, partial=False)
            recorded.append(time.process_time() - start)
        assert attempt.metrics["cost"]
    return statistics.median(bare), statistics.median(recorded)


def first_chunk(ask):
    start = time.perf_counter()
    times = [time.perf_counter() - start for _ in ask(0, stream=True)]
    return times[0], times[-1]


def check_cpu(ask):
    """The CPU of a whole run that checks stored calls, and that of the bare calls, by turns."""
    with tempfile.TemporaryDirectory() as folder:

        def target(n):
            return ask(n).choices[0].message.content + sqlite3.sqlite_version

        def timed(work):
            start = time.process_time()
            work()
            return (time.process_time() - start) / PAIRS

        sweep = ev.Sweep(target, cases=numbers(PAIRS), store=folder)
        sweep.run(confirm=False)
        assert sweep.plan().to_check == PAIRS

        def bare():
            with ThreadPoolExecutor(8) as pool:  # As many at once as the sweep makes.
                list(pool.map(target, range(PAIRS)))

        turns = [(timed(bare), timed(lambda: sweep.run(verify=True))) for _ in range(5)]
        return map(statistics.median, zip(*turns, strict=True))


def store_size(ask):
    with tempfile.TemporaryDirectory() as folder:
        result = ev.sweep(
            lambda n: ask(n).choices[0].message.content, cases=numbers(CALLS), store=folder, confirm=False
        )
        assert result.transcript("c7").steps[0].messages[0].text == SYSTEM
        return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


async def main():
    address = multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=(address,), daemon=True)
    server.start()
    url = address.get()
    short, long = asking(url, "Be brief."), asking(url, SYSTEM)
    with tracing.instrumented(budget := Budget(limit=1e6)):
        for name, ask in (("a short prompt", short), ("a 20 KB prompt", long)):
            bare, recorded = cpu(ask, budget)
            print(
                f"CPU, {name}: {bare * 1e3:.2f} ms bare, {recorded * 1e3:.2f} ms recorded, {recorded / bare - 1:+.0%}"
            )
        bare = min(first_chunk(short) for _ in range(5))
        with attribution.RequestScope(RequestLog(Recording(budget=budget))):
            recorded = min(first_chunk(short) for _ in range(5))
    print(f"First chunk: {bare[0] * 1e3:.1f} ms bare, {recorded[0] * 1e3:.1f} ms recorded")
    print(f"Last chunk: {recorded[1] * 1e3:.0f} ms")
    bare, checked = check_cpu(short)
    print(f"CPU of a check: {checked * 1e3:.2f} ms, {checked / bare:.2f} times the {bare * 1e3:.2f} ms of a bare call")
    print(f"Store, {CALLS:,} calls with one 20 KB prompt: {store_size(long) / 1e6:.1f} MB in all")
    server.terminate()


if __name__ == "__main__":
    asyncio.run(main())
