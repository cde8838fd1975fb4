"""Random targets, judged by the provider's own count."""

import asyncio
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oryxnb as ev
from tests.support.provider import KEY, Meter, asker, echo
from tests.support.sweeps import numbers


def in_threads(url):
    ask = asker(url)

    def step(text):
        try:
            return ask(text, "gpt-4o", timeout=0.05 if "slow" in text else 30)
        except openai.APITimeoutError:
            return ask(text.replace("slow", "fallback"), "gpt-4o")

    def target(n, rounds):
        with ThreadPoolExecutor(4) as pool:
            return [list(pool.map(step, [f"{n} {text}" for text in texts])) for texts in rounds]

    return target


def in_tasks(url):
    create = openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0).chat.completions.create

    async def step(text):
        try:
            said = [{"role": "user", "content": text}]
            return (await create(model="gpt-4o", messages=said, timeout=0.05 if "slow" in text else 30)).id
        except openai.APITimeoutError:
            return await step(text.replace("slow", "fallback"))

    async def target(n, rounds):
        return [await asyncio.gather(*(step(f"{n} {text}") for text in texts)) for texts in rounds]

    return target


STEP = st.tuples(st.sampled_from(["fine"] * 6 + ["outage", "slow", "rejected"]), st.sampled_from([1, 2, 5]))


@settings(max_examples=30)
@given(
    build=st.sampled_from([in_threads, in_tasks]),
    rounds=st.lists(st.lists(STEP, min_size=1, max_size=4), min_size=1, max_size=4),
    cases=st.integers(1, 4),
    concurrency=st.integers(1, 4),
    cents=st.integers(0, 60),
    same_price=st.booleans(),
)
def test_spending_is_approved_counted_and_limited(provider, build, rounds, cases, concurrency, cents, same_price):
    failed = set()

    def text_of(request):
        return request["messages"][0]["content"]

    def answer(request):
        if "outage" in (text := text_of(request)) and text not in failed:
            failed.add(text)
            return 503, {"Retry-After": 0}
        return (400, {}) if "rejected" in text else echo(request)

    while provider.in_flight:
        time.sleep(0.01)
    provider.requests.clear()
    meter = Meter(provider, lambda request: int(text_of(request).split()[-1]) / 100, answer)
    provider.delay = lambda request: 0.3 if "slow" in text_of(request) else 0.005
    texts = [
        [f"{row}.{place} {kind} {2 if same_price else price}" for place, (kind, price) in enumerate(steps)]
        for row, steps in enumerate(rounds)
    ]
    kinds = {kind for steps in rounds for kind, _ in steps}
    options = {"cases": numbers(cases), "concurrency": concurrency, "store": tempfile.mkdtemp(dir=".")}
    options |= {"arms": {"a": {"rounds": texts}}, "retries": 20, "max_failure_rate": 1}
    target = build(provider.url)

    with pytest.raises(ev.ConfirmationNeeded):
        ev.sweep(target, **options)
    assert provider.requests == []

    result = ev.sweep(target, max_cost=cents / 100, confirm=False, **options)
    assert result.spent == pytest.approx(meter.dollars) or (result.spent is None and "slow" in kinds)
    # A request can exceed its reserve only while no price as high as its own has been seen.
    prices = [int(text.split()[-1]) / 100 for steps in texts for text in steps]
    in_flight, unanswered = concurrency * max(map(len, rounds)), sum("slow" in text_of(r) for r in provider.requests)
    excess = max(prices) * (1 + ("slow" in kinds)) + (in_flight + unanswered) * (max(prices) - min(prices))
    assert meter.dollars <= cents / 100 + excess + 1e-9
    if same_price and "slow" not in kinds and cents >= 2:
        assert meter.dollars <= cents / 100 + 1e-9

    sent = len(provider.requests)
    ev.Sweep(target, **options).verify()
    with suppress(ev.ConfirmationNeeded):
        ev.sweep(target, **options)
    assert len(provider.requests) == sent

    if kinds <= {"fine", "outage"}:
        assert ev.sweep(target, confirm=False, **options).df["error"].isna().all()
        assert meter.dollars == pytest.approx(cases * sum(prices))
