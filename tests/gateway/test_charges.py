"""What each provider's reply costs, and what its errors and endings mean."""

import json
import urllib.request

import aiohttp
import httpx
import pytest
import requests

import oryxnb as ev
from tests.support import replies
from tests.support.data import shared
from tests.support.provider import KEY, asker
from tests.support.sweeps import numbers

HEADERS = {"Authorization": f"Bearer {KEY}"}
SAID = [{"role": "user", "content": "Hi"}]
GEMINI = "/v1beta/models/{}:generateContent"


def served(provider, path, reply, headers=None, cases=1):
    """The result of calls that each get this reply."""
    provider.answer = lambda request: (200, headers or {}, reply)
    name = (reply[0] if isinstance(reply, list) else reply).get("model")
    body = {"messages": SAID, "input": "Hi", "contents": "Hi"} | ({"model": name} if name else {})

    def post(n):
        return httpx.post(provider.root + path, json=body, headers=HEADERS).status_code

    return ev.sweep(post, cases=numbers(cases), max_failure_rate=1, confirm=False)


def given(what):
    found = json.loads(shared("inputs/provider-replies.json").read_text())
    return next(each for each in found if what in each["what"])


@pytest.mark.parametrize(
    ("what", "cost"),
    [
        ("xAI", 0.0333),
        ("hosted web searches", 0.033),
        ("grounded Gemini", 0.0358),
        ("OpenRouter", 0.02075),
        ("Perplexity", 0.55),
        ("fast mode", 0.06),
        ("compaction", 1.02),
        ("own server", None),
    ],
)
def test_a_providers_reply_has_its_true_price(provider, what, cost):
    result = served(provider, given(what)["path"], given(what)["reply"])
    assert result.spent == (cost and pytest.approx(cost, rel=0.005))
    assert what != "xAI" or result.df["output_tokens"][0] == 2200


@pytest.mark.parametrize(("what", "column"), [("Mistral", "truncated"), ("A refusal", "refused")])
def test_how_a_reply_ended_is_marked_on_its_row(provider, what, column):
    df = served(provider, given(what)["path"], given(what)["reply"]).df
    assert df[["truncated", "refused"]].iloc[0].to_dict() == {"truncated": False, "refused": False, column: True}


def test_a_filtered_reply_is_refused_and_the_column_gives_way_to_a_scorers(provider):
    reply = replies.chat({"model": "gpt-4o"}, "")
    reply["choices"][0]["finish_reason"] = "content_filter"
    provider.answer = lambda request: (200, {}, reply)

    def refused(ctx):
        return "mine"

    df = ev.sweep(asker(provider.url), cases=numbers(1), evaluators=[refused], confirm=False).df
    assert (df["refused"][0], df["call_refused"][0]) == ("mine", True)


def test_an_error_inside_a_choice_is_retried_and_is_not_the_arms_cost(provider):
    broken = given("inside a choice")["reply"]
    provider.answer = lambda request: (200, {}, broken) if len(provider.requests) == 1 else "Fine"
    result = ev.sweep(asker(provider.url), cases=numbers(1), confirm=False)
    assert (result.df["output"][0], result.df["cost"][0]) == ("Fine", pytest.approx(0.00045))
    assert result.spent == pytest.approx(0.00045 + 0.00075)


def test_moderation_refuses_its_own_rows_and_does_not_stop_the_run(provider):
    flagged = given("Moderation")
    provider.answer = lambda r: (403, {}, flagged["reply"]) if int(r["messages"][0]["content"]) < 25 else "Fine"
    result = ev.sweep(asker(provider.url), cases=numbers(30), confirm=False)
    assert (result.complete, len(provider.requests), result.df["refused"].sum()) == (True, 30, 25)
    assert "API key" not in str(result)


def test_a_request_that_can_never_fit_is_not_retried_and_slows_nothing(provider):
    large, most = given("never fit")["reply"], []
    provider.delay = 0.2

    def answer(request):
        most.append(provider.in_flight)
        return (429, {}, large) if len(provider.requests) == 2 else "Fine"

    provider.answer = answer
    result = ev.sweep(asker(provider.url, max_retries=2), cases=numbers(25), confirm=False)
    assert (len(provider.requests), result.df["error"].notna().sum()) == (25, 1)
    assert max(most[9:]) > 4


@pytest.mark.parametrize(
    ("usage", "headers", "share"),
    [
        ({"serviceTier": "standard"}, {}, 1),
        ({"serviceTier": "flex"}, {}, 0.5),
        ({"trafficType": "ON_DEMAND_FLEX"}, {}, 0.5),
        ({}, {"x-gemini-service-tier": "priority"}, None),  # It costs more, by an amount that is not listed.
    ],
)
def test_geminis_service_tier_is_read(provider, usage, headers, share):
    reply = replies.gemini("gemini-2.5-flash", "Hi", stream=False)
    reply["usageMetadata"] = {"promptTokenCount": 1000, "candidatesTokenCount": 1000} | usage
    spent = served(provider, GEMINI.format("gemini-2.5-flash"), reply, headers).spent
    assert spent == (share and pytest.approx(share * 0.0028))


def test_groq_reports_a_streams_usage_in_a_field_of_its_own(provider):
    *events, last, done = replies.chat({"model": "gpt-4o-mini", "stream": True}, "Hi")
    last["x_groq"] = {"usage": {"prompt_tokens": 1000, "completion_tokens": 500, "total_tokens": 1500}}
    assert served(provider, "/v1/chat/completions", [*events, last, done]).spent == pytest.approx(0.00045)


def test_reasoning_that_a_gateway_has_added_to_the_output_counts_once(provider):
    usage = {"prompt_tokens": 100, "completion_tokens": 2200, "total_tokens": 2300}
    usage["completion_tokens_details"] = {"reasoning_tokens": 2000}
    reply = replies.chat({"model": "grok-4-0709"}, "Hi") | {"usage": usage}
    assert served(provider, "/v1/chat/completions", reply).spent == pytest.approx(0.0333)


@pytest.mark.parametrize("tool", ["image_generation_call", "code_interpreter_call"])
def test_a_charge_that_cannot_be_priced_makes_the_cost_unknown(provider, tool):
    reply = replies.responses({"model": "gpt-5-mini"}, "Hi")
    reply["output"].append({"type": tool, "id": "t"})
    result = served(provider, "/v1/responses", reply)
    assert (result.spent, "cost" in result.df) == (None, False)


async def with_aiohttp(url, body):
    async with aiohttp.ClientSession() as session, session.post(url, json=body, headers=HEADERS) as reply:
        await reply.read()


async def with_urllib(url, body):
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), HEADERS)).read()


async def in_another_protocol(url, body):
    httpx.post(url.replace("chat/completions", "rank"), json=body, headers=HEADERS)


@pytest.mark.parametrize(
    ("send", "named"), [(with_aiohttp, "aiohttp"), (with_urllib, "urllib"), (in_another_protocol, "protocol")]
)
def test_a_request_that_cannot_be_read_leaves_no_partial_sum_and_is_named_on_the_bill(provider, send, named):
    ask, url = asker(provider.url), f"{provider.url}/chat/completions"

    async def target(n):
        await send(url, {"model": "gpt-4o", "messages": SAID})
        return ask(n)

    sweep = ev.Sweep(target, cases=numbers(5), max_cost=1)
    result = sweep.run(confirm=False)
    assert (result.spent, "cost" in result.df, len(provider.requests)) == (None, False, 2)
    assert [note for note in sweep.plan().price_notes if named in note and "cost_per_call=" in note]


@pytest.mark.parametrize("client", [httpx, requests])
def test_a_request_that_asks_no_model_passes_untouched_and_leaves_the_cost_known(provider, client):
    provider.answer = lambda request: (200, {}, {"found": request}) if "q" in request else "Fine"
    ask, url = asker(provider.url), f"{provider.root}/search"

    def target(n):
        found = client.post(url, params={"city": "Zürich"}, json={"q": "é", "model": "Civic"}, headers=HEADERS).json()
        return ask(n) and found["found"]["q"]

    result = ev.sweep(target, cases=numbers(1), confirm=False)
    assert (result.df["output"][0], len(result.requests), result.spent) == ("é", 1, pytest.approx(0.00045))


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": {"total_cost": 0.25}}, 0.25),
        ({"cost_in_usd_ticks": 2_500_000_000}, 0.25),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.24}}, 0.25),
        ({"cost": 0.01, "is_byok": True}, None),
    ],
)
def test_a_stated_cost_counts_where_it_is_the_whole_charge(provider, stated, cost):
    reply = replies.chat({"model": "gpt-4o-mini"}, "Hi")
    reply["usage"] |= stated
    assert served(provider, "/v1/chat/completions", reply).spent == (cost and pytest.approx(cost))
