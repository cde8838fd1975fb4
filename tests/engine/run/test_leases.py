"""A row that meets a lease pays for no work twice."""

import asyncio
import threading

import oryxnb as ev
from tests.support.provider import asker
from tests.support.sweeps import numbers


def judges(url):
    ask = asker(url)

    def broken(ctx):
        return float(ask(f"broken {ctx.output}"))

    def working(ctx):
        return bool(ask(f"working {ctx.output}"))

    broken.billed = working.billed = True
    return broken, working


def test_judges_that_fail_on_equal_outputs_are_paid_no_more_than_the_bill_says(provider):
    broken, _ = judges(provider.url)

    def also_broken(ctx):
        return not broken(ctx)

    also_broken.billed = True
    options = {"evaluators": [broken, also_broken], "side": ["a", "b", "c"], "concurrency": 1}
    sweep = ev.Sweep(lambda n, side: n, cases=numbers(10), **options)
    billed = sweep.plan().new_judge_calls
    sweep.run(confirm=False)
    assert len(provider.requests) == billed == 60


def test_a_failed_judge_is_not_paid_again_while_its_row_waits_for_another_run(provider):
    asked, may_reply = threading.Event(), threading.Event()

    def delay(request):
        if "working" in str(request):
            asked.set()
            may_reply.wait(60)
        return 0

    provider.delay = delay
    broken, working = judges(provider.url)

    async def both():
        other = asyncio.ensure_future(ev.Sweep(str, cases=numbers(1), evaluators=[working]).run_async(confirm=False))
        await asyncio.to_thread(asked.wait, 60)
        asyncio.get_running_loop().call_later(2, may_reply.set)
        result = await ev.Sweep(str, cases=numbers(1), evaluators=[broken, working]).run_async(confirm=False)
        await other
        return result

    assert asyncio.run(both()).df["working"].tolist() == [True]
    assert len(provider.requests) == 2
