import threading

import openai
import pytest
from pydantic_ai import Agent
from pydantic_evals import increment_eval_metric

import oryxnb as ev
from oryxnb._gateway import exchange
from tests.support.provider import KEY, PRICE, asker, model
from tests.support.sweeps import numbers

LARGE = 0.0075  # Of gpt-4o.
MODELS = {"small": "gpt-4o-mini", "large": "gpt-4o", "own": "home-made"}
PROMPTS = {"v1": "Be brief.", "v2": "Be kind."}


def test_max_cost_holds_on_a_plain_client(provider):
    result = ev.sweep(asker(provider.url), cases=numbers(50), max_cost=10.5 * PRICE, confirm=False)
    assert (len(provider.requests), result.spent) == (10, pytest.approx(10 * PRICE))


def test_one_checked_call_prices_every_arm_whose_model_can_be_told(provider):
    ask = asker(provider.url)
    by_name = ev.Sweep(lambda n, model: ask(n, model), cases=numbers(3), model=list(MODELS.values()))
    by_name.check()
    assert [line.price for line in by_name.plan().arms] == [pytest.approx(PRICE), pytest.approx(LARGE), None]
    assert "list price of gpt-4o-mini" in by_name.plan().price_notes[0]


def test_a_model_that_is_looked_up_by_an_argument_is_told_too(provider):
    client = openai.OpenAI(base_url=provider.url, api_key=KEY)

    def target(n, size, prompt):
        return client.responses.create(model=MODELS[size], input=PROMPTS[prompt]).output_text

    sweep = ev.Sweep(target, cases=numbers(3), size=["small", "large"], prompt=list(PROMPTS))
    checked = sweep.check().cost
    assert [line.price for line in sweep.plan().arms] == pytest.approx([checked, checked, LARGE, LARGE])


def test_an_arm_with_a_longer_prompt_is_estimated_with_it(provider):
    ask, prompts = asker(provider.url), {"short": "Be brief.", "long": "Be brief. " + "word " * 8000}
    sweep = ev.Sweep(lambda n, prompt: ask(prompts[prompt], "gpt-4o-mini"), cases=numbers(3), prompt=list(prompts))
    sweep.check("short")
    assert [line.price for line in sweep.plan().arms] == pytest.approx([PRICE, PRICE + 10_000 * 0.15e-6], rel=0.01)


def test_a_prompt_that_an_edit_made_longer_is_estimated_with_it(provider):
    ask = asker(provider.url)

    def sweep(prompt):
        return ev.Sweep(lambda n: ask(prompt, "gpt-4o-mini"), cases=numbers(3), name="edited")

    sweep("Be brief.").run(confirm=False)
    assert sweep("Be terse.").plan().cost == pytest.approx(3 * PRICE)
    plan = sweep("Be brief. " + "word " * 8000).plan()
    assert plan.cost == pytest.approx(3 * (PRICE + 10_000 * 0.15e-6), rel=0.01)
    assert "before the edit, and a longer prompt" in str(plan)
    assert ("It may cost less" in str(plan), "at most" in str(plan)) == (True, False)


def test_an_unknown_model_says_how_to_price_it_and_prices_fills_in_what_is_stored(provider):
    ask = asker(provider.url)

    def target(n):
        return ask(n, "home-made")

    sweep = ev.Sweep(target, cases=numbers(3))
    assert (sweep.check().cost, sweep.plan().cost) == (None, None)
    assert "Give prices={'home-made': (input, output)}" in sweep.plan().price_notes[0]
    priced = ev.Sweep(target, cases=numbers(3), prices={"home-made": (1, 4)})
    assert (priced.plan().new_calls, priced.plan().cost, priced.plan().price_notes) == (2, pytest.approx(0.006), ())
    result = priced.run(confirm=False)
    assert (result.df["cost"].tolist(), result.spent) == (pytest.approx([0.003] * 3), pytest.approx(0.006))


@pytest.mark.parametrize("prices", [0.5, {"m": 0.5}, {"m": (1, 2, 3)}, {"m": ("1", "2")}, {"m": (-1, 2)}])
def test_prices_of_another_shape_are_refused(prices):
    with pytest.raises(ev.SetupError, match="my-model"):
        ev.Sweep(str, cases=numbers(1), prices=prices)


@pytest.mark.parametrize(("name", "cost"), [("openai/gpt-4o-mini", PRICE), ("deepseek-r1:7b", None)])
def test_a_gateways_name_is_priced_and_a_local_tag_is_not(provider, name, cost):
    ask = asker(provider.url)
    assert ev.Sweep(lambda n: ask(n, name), cases=numbers(1)).check().cost == (cost and pytest.approx(cost))


def test_one_unpriced_request_leaves_the_calls_cost_unknown(provider):
    ask = asker(provider.url)
    result = ev.sweep(lambda n: ask(ask(n), "home-made"), cases=numbers(1), confirm=False)
    assert ("cost" in result.df, result.df["input_tokens"][0], result.spent) == (False, 2000, None)


def test_the_targets_own_cost_adds_to_its_agents_and_the_cap_holds(provider):
    agent = Agent(model(provider.url, "gpt-4o"))

    async def target(n):
        increment_eval_metric("cost", 0.0001)
        return (await agent.run("Hi")).output

    result = ev.sweep(target, cases=numbers(20), max_cost=0.01, confirm=False)
    assert (result.df["cost"].tolist(), len(provider.requests)) == (pytest.approx([LARGE + 0.0001]), 1)


def test_a_stream_is_handed_on_as_it_comes_and_without_usage_says_how_to_get_it(provider):
    create, first_read = openai.OpenAI(base_url=provider.url, api_key=KEY).chat.completions.create, threading.Event()
    waits = []
    provider.between_events = lambda: waits.append(first_read.wait(5))

    def target(n):
        for _ in create(model="gpt-4o-mini", messages=[{"role": "user", "content": "A few words"}], stream=True):
            first_read.set()

    sweep = ev.Sweep(target, cases=numbers(1), ignore=["first_read"])
    assert (sweep.run(confirm=False).spent, waits[0]) == (None, True)
    assert "stream_options" not in provider.requests[0]
    assert 'stream_options={"include_usage": True}' in sweep.plan().price_notes[0]


def test_a_failure_in_recording_is_named_and_the_call_goes_on(provider, monkeypatch):
    monkeypatch.setattr(exchange, "read_reply", lambda *args, **kwargs: 1 / 0)
    result = ev.sweep(asker(provider.url), cases=numbers(1), confirm=False)
    assert (result.df["output"][0], result.spent) == ("0", None)
    assert "could not be recorded, so its cost is unknown (ZeroDivisionError" in str(result)


def test_a_transcript_of_what_is_not_there_says_what_is(provider):
    result = ev.sweep(lambda n, side: n, cases=numbers(1), side=["a", "b"], confirm=False)
    for asked, message in [
        (("c0",), "Say which arm"),
        (("c00", "a"), "Did you mean 'c0'"),
        (("c0", "a", 1), "no repeat"),
    ]:
        with pytest.raises(ev.SetupError, match=message):
            result.transcript(*asked)
    assert list(result.requests)[:5] == ["arm", "case_name", "rep", "by", "step"]
