"""Tool calls are read from recorded requests, whichever client sent them."""

import asyncio
import json
from concurrent.futures import ProcessPoolExecutor

import anthropic
import openai
import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.test import TestModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import (
    ArgumentCorrectness,
    HasMatchingSpan,
    MaxModelRequests,
    MaxToolCalls,
    ToolCorrectness,
    TrajectoryMatch,
)

import oryxnb as ev
from oryxnb import checks
from tests.gateway.test_sdks import CLAUDE, GEMINI, GPT, ON_BEDROCK, USAGE, bedrock, gemini, said
from tests.store.commands import restored, rows
from tests.support import replies, views
from tests.support.provider import KEY, asker, model
from tests.support.sweeps import edited, numbers

CASES = [Case(name="late", inputs="Refund order 17.")]
LOOKUP, REFUND = {"name": "lookup", "arguments": {"order": 17}}, {"name": "refund", "arguments": {"order": 17}}
MADE = [
    {"name": "lookup", "args": {"order": 17}, "result": "shipped late"},
    {"name": "refund", "args": {"order": 17}, "result": "money sent"},
]
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
FUNCTIONS = [{"name": name, "parameters": SCHEMA} for name in ("lookup", "refund")]


def lookup(order: int) -> str:
    """Look up an order."""
    return "shipped late"


def refund(order: int) -> str:
    """Refund an order."""
    return "money sent"


TOOLS = {"lookup": lookup, "refund": refund}


def looks_up_then_refunds(request):
    sent = json.dumps(request)
    return "Refunded." if "money sent" in sent else REFUND | {"id": "second"} if "shipped late" in sent else LOOKUP


def chat_loop(server, stream=False):
    completions = openai.OpenAI(base_url=server.url, api_key=KEY).chat.completions
    options = {"model": GPT, "tools": [{"type": "function", "function": function} for function in FUNCTIONS]}

    def reply_to(messages):
        if not stream:
            return completions.create(messages=messages, **options).choices[0].message
        with completions.stream(messages=messages, **options, **USAGE) as events:
            return events.get_final_completion().choices[0].message

    def run(text):
        messages = said(text)
        while (message := reply_to(messages)).tool_calls:
            messages.append(message)
            for call in message.tool_calls:
                result = TOOLS[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return message.content

    return run


def responses_on_the_server(server, stream=False):
    """Each request has only the newest result, and refers to the rest by id."""
    create = openai.OpenAI(base_url=server.url, api_key=KEY).responses.create

    def run(text):
        options = {"input": text}
        while True:
            reply = create(model=GPT, stream=stream, **options)
            reply = list(reply)[-1].response if stream else reply
            if (call := reply.output[0]).type != "function_call":
                return reply.output_text
            result = {"type": "function_call_output", "call_id": call.call_id, "output": TOOLS[call.name](17)}
            options = {"input": [result], "previous_response_id": reply.id}

    return run


def anthropic_loop(server, stream=False):
    client = anthropic.Anthropic(base_url=server.root, api_key=KEY).messages

    def reply_to(**options):
        if not stream:
            return client.create(**options)
        with client.stream(**options) as events:
            return events.get_final_message()

    def run(text):
        messages = said(text)
        while (block := reply_to(model=CLAUDE, max_tokens=9, messages=messages).content[0]).type == "tool_use":
            result = {"type": "tool_result", "tool_use_id": block.id, "content": TOOLS[block.name](**block.input)}
            messages += [{"role": "assistant", "content": [block]}, *said([result])]
        return block.text

    return run


def gemini_automatic(server, stream=False):
    """Its calls have no ids, and its SDK wraps each result."""
    client = gemini(server)

    def run(text):
        chat = client.chats.create(model=GEMINI, config={"tools": [lookup, refund]})
        return list(chat.send_message_stream(text))[-1].text if stream else chat.send_message(text).text

    return run


def bedrock_loop(server, stream=False):
    client = bedrock(server)

    def block_for(messages):
        if not stream:
            return client.converse(modelId=ON_BEDROCK, messages=messages)["output"]["message"]["content"][0]
        events = list(client.converse_stream(modelId=ON_BEDROCK, messages=messages)["stream"])
        start = events[1].get("contentBlockStart")
        return {"toolUse": start["start"]["toolUse"] | {"input": {"order": 17}}} if start else {"text": "Refunded."}

    def run(text):
        messages = said([{"text": text}])
        while call := (block := block_for(messages)).get("toolUse"):
            result = {"toolUseId": call["toolUseId"], "content": [{"text": TOOLS[call["name"]](**call["input"])}]}
            messages += [{"role": "assistant", "content": [block]}, *said([{"toolResult": result}])]
        return block["text"]

    return run


def agents_sdk(server, stream=False):
    import agents

    client = openai.AsyncOpenAI(base_url=server.url, api_key=KEY)
    tools = list(map(agents.function_tool, TOOLS.values()))
    agent = agents.Agent(name="support", model=agents.OpenAIResponsesModel(GPT, client), tools=tools)

    async def run(text):
        if not stream:
            return (await agents.Runner.run(agent, text)).final_output
        result = agents.Runner.run_streamed(agent, text)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return run


def langchain_agent(server, stream=False):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model=GPT, base_url=server.url, api_key=KEY, streaming=stream)
    agent = create_agent(chat, [lookup, refund])
    return lambda text: agent.invoke({"messages": said(text)})["messages"][-1].content


def names(ctx):
    return " ".join(f"{call.name}({call.args['order']})" for call in ev.tool_calls(ctx))


EVALUATORS = [
    checks.tool_call("refund", required_args=["order"]),
    checks.one_of_tools("lookup"),
    ToolCorrectness(["refund", "lookup"]),
    TrajectoryMatch(["lookup", "refund"], order="exact"),
    ArgumentCorrectness("refund", {"order": 17}),
    MaxToolCalls(1),
    MaxModelRequests(3),
    names,
]
SCORES = {
    "tool_call.refund": True,
    "one_of_tools": False,
    "ToolCorrectness": True,
    "TrajectoryMatch": 1.0,
    "ArgumentCorrectness": True,
    "MaxToolCalls": False,
    "MaxModelRequests": True,
    "names": "lookup(17) refund(17)",
}
APPS = [chat_loop, responses_on_the_server, anthropic_loop, gemini_automatic, bedrock_loop, agents_sdk, langchain_agent]


def run(target, evaluators=EVALUATORS, **options):
    return ev.Sweep(target, cases=CASES, evaluators=evaluators, **options).run(confirm=False)


def first_row(result):
    return result.df.iloc[0].dropna().to_dict()


@pytest.fixture(autouse=True)
def scripted(provider):
    provider.answer = looks_up_then_refunds


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("app", APPS)
def test_any_client_has_its_tool_calls_read(app, stream, provider):
    row = first_row(run(app(provider, stream)))
    assert {name: row.get(name) for name in SCORES} == SCORES, row["error"]
    wrapped = [call | {"result": {"result": call["result"]}} for call in MADE]
    assert row["trace_tool_calls"] == (wrapped if app is gemini_automatic else MADE)
    assert len(provider.requests) == 3


def test_they_are_shown_searched_and_kept_for_later_evaluators(provider):
    target = chat_loop(provider)
    result = run(target, [])
    viewer = ev.widget(result.side_by_side(all=True))
    for search, is_found in (("cheque", False), ("money sent", True)):
        views.enter(viewer, "Search", search)
        assert ("2 refund.resultmoney sent" in views.text(viewer)) is is_found
    for version in (target, edited(target)):
        assert SCORES.items() <= first_row(run(version, name="run")).items()
    assert len(provider.requests) == 3


def test_a_reply_with_no_tool_call_is_a_measured_zero_and_a_span_query_is_not(provider):
    provider.answer = lambda request: "No."
    row = first_row(run(asker(provider.url), [*EVALUATORS, HasMatchingSpan({"name_contains": "mine"})]))
    assert (row["tool_call.refund"], row["ToolCorrectness"], row["MaxToolCalls"]) == (False, False, True)
    assert row["names"] == ""
    assert row.keys().isdisjoint({"trace_tool_calls", "HasMatchingSpan"})


def test_each_case_can_name_its_own_tools(provider):
    def expected_tools(ctx):
        return ToolCorrectness(ctx.expected_output).evaluate(ctx)

    cases = [{"text": "a", "expected": ["lookup", "refund"]}, {"text": "b", "expected": ["lookup"]}]
    target = chat_loop(provider)
    result = ev.sweep(lambda inputs: target(inputs["text"]), cases=cases, evaluators=[expected_tools], confirm=False)
    assert result.df["expected_tools"].tolist() == [True, False]


def call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def answer_with(request, **message):
    body = replies.chat(request, "")
    body["choices"][0]["message"] |= message
    return 200, {}, body


def calls_after(provider, script):
    """Send each history in turn, and have it answered with the message beside it."""
    answers = iter([message for _, message in script])
    provider.answer = lambda request: answer_with(request, **next(answers))
    create = openai.OpenAI(base_url=provider.url, api_key=KEY).chat.completions.create
    histories = [history for history, _ in script]
    result = run(lambda _: len([create(model=GPT, messages=history) for history in histories]), [])
    return [tuple(entry.values()) for entry in first_row(result)["trace_tool_calls"]]


def asked(*calls):
    return {"role": "assistant", "tool_calls": list(calls)}


def told(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def test_results_find_their_calls_among_examples_repeats_and_parallel_calls(provider):
    example = [asked(call("0", "poll", "{}")), told("0", "an example"), *said("Go.")]
    both = asked(call("0", "poll", "{}"), call("1", "poll", "{}"))
    second = [*example, both, told("1", "second"), told("0", '{"n": 1}')]
    again, last = asked(call("0", "poll", "{}")), asked(call("0", "close", '{"why": "unfini'))
    script = [(example, both), (second, again), ([*second, again, told("0", "third")], last)]
    assert calls_after(provider, script) == [
        ("poll", {}, {"n": 1}),
        ("poll", {}, "second"),
        ("poll", {}, "third"),
        ("close", '{"why": "unfini', None),
    ]


def test_a_sub_agent_that_reuses_an_id_keeps_its_own_result(provider):
    outer, inner = asked(call("0", "delegate", "{}")), asked(call("0", "search", "{}"))
    script = [
        (said("Go."), outer),
        (said("Sub."), inner),
        ([*said("Sub."), inner, told("0", "found")], {"content": "It is found."}),
        ([*said("Go."), outer, told("0", "delegated")], {"content": "Done."}),
    ]
    assert calls_after(provider, script) == [("delegate", {}, "delegated"), ("search", {}, "found")]


def test_branches_that_make_the_same_call_each_keep_their_result(provider):
    first, second = (asked(call(call_id, "poll", "{}")) for call_id in "ab")
    done = {"content": "Done."}
    script = [
        (said("Go."), first),
        (said("Go."), second),
        ([first, told("a", "A")], done),
        ([second, told("b", "B")], done),
    ]
    assert calls_after(provider, script) == [("poll", {}, "A"), ("poll", {}, "B")]


def test_the_older_functions_form_is_read_and_a_key_is_not_kept(provider):
    message = {"role": "assistant", "function_call": {"name": "config", "arguments": "{}"}}
    history = [*said("Go."), message, {"role": "function", "name": "config", "content": f"Use {KEY} now."}]
    script = [(said("Go."), message), (history, {"content": "Done."})]
    assert calls_after(provider, script) == [("config", {}, "Use [hidden] now.")]


def test_parallel_calls_that_a_stream_gives_one_index_stay_apart(provider):
    def stream(request):
        parts = [call("a", "lookup", '{"order"'), {"function": {"arguments": ": 1}"}}, call("b", "refund", "{}")]
        deltas = [{"tool_calls": [part | {"index": 0}]} for part in parts]
        return 200, {}, [*({"choices": [{"index": 0, "delta": delta}]} for delta in deltas), "[DONE]"]

    provider.answer = stream
    create = openai.OpenAI(base_url=provider.url, api_key=KEY).chat.completions.create
    row = first_row(run(lambda text: len(list(create(model=GPT, messages=said(text), stream=True))), []))
    assert [(made["name"], made["args"]) for made in row["trace_tool_calls"]] == [
        ("lookup", {"order": 1}),
        ("refund", {}),
    ]


def test_a_tool_that_the_provider_runs_counts(provider):
    def searched(request):
        body = replies.responses(request, "Found.")
        search = {"type": "web_search_call", "id": "s", "status": "completed", "action": {"query": "oryx"}}
        return 200, {}, body | {"output": [search, *body["output"]]}

    provider.answer = searched
    create = openai.OpenAI(base_url=provider.url, api_key=KEY).responses.create
    result = run(lambda text: create(model=GPT, input=text).output_text, [checks.tool_call("web_search", ["query"])])
    assert first_row(result)["tool_call.web_search"]


class Outcome(BaseModel):
    done: bool


def test_an_agents_spans_leave_out_its_output_and_failures_and_a_plain_client_inside_it_is_added(provider):
    inner, tries = chat_loop(provider), []
    agent = Agent(model(provider.url), output_type=Outcome)

    @agent.tool_plain
    def delegate() -> str:
        tries.append(1)
        if len(tries) == 1:
            raise ModelRetry("Once more.")
        return inner("Refund it.")

    def answer(request):
        if "delegate" not in json.dumps(request["tools"]):
            return looks_up_then_refunds(request)
        done = "Refunded." in json.dumps(request["messages"])
        return {"name": "final_result", "arguments": {"done": True}} if done else {"name": "delegate", "arguments": {}}

    provider.answer = answer
    evaluators = [TrajectoryMatch(["delegate", "lookup", "refund"], order="exact")]
    row = first_row(run(lambda text: agent.run_sync(text).output, evaluators))
    assert [made["name"] for made in row["trace_tool_calls"]] == ["delegate", "delegate", "lookup", "refund"]
    assert row["TrajectoryMatch"] == 1


def test_an_agents_calls_that_it_did_not_run_or_traced_without_content_are_completed(provider):
    def agent_of(kind):
        agent = Agent(model(provider.url), output_type=[str, DeferredToolRequests], tools=[lookup])
        agent.tool_plain(requires_approval=kind == "approval")(refund)
        agent.instrument = InstrumentationSettings(include_content=kind != "private")
        return agent

    result = run(lambda text, kind: str(agent_of(kind).run_sync(text).output)[:9], kind=["approval", "private"])
    assert result.df["names"].tolist() == [SCORES["names"]] * 2
    assert result.df["tool_call.refund"].all()
    assert result.df["ArgumentCorrectness"].tolist() == [False, True]


def test_a_key_that_an_agents_tool_returns_is_not_kept(provider):
    agent = Agent(TestModel(custom_output_text="Done."))

    @agent.tool_plain
    def config() -> str:
        return "-".join(
            ["Use sk", "proj", "Zx9Qw3Lp7Vt2Nb8Km4Rd6Hs1Fy5Gc0Ja"]
        )  # The code's own literals would be learned.

    row = first_row(run(lambda text: agent.run_sync(text).output, []))
    assert row["trace_tool_calls"][0]["result"] == "Use [hidden]"


def test_a_sync_runner_that_starts_its_own_loops_sends_each_request_once(provider):
    import agents

    provider.answer, provider.delay = lambda request: "Done.", 0.02
    client = openai.AsyncOpenAI(base_url=provider.url, api_key=KEY)
    agent = agents.Agent(name="support", model=agents.OpenAIResponsesModel(GPT, client))

    def chat(n):
        return ev.converse(lambda messages: agents.Runner.run_sync(agent, messages).final_output, [str(n), "b", "c"])

    assert ev.sweep(chat, cases=numbers(16), confirm=False).df["error"].isna().all()
    assert len(provider.requests) == 48


def test_record_false_scores_tool_calls_and_stores_none(provider):
    target, options = chat_loop(provider), {"record": False, "ignore": ["completions", "TOOLS"]}
    assert SCORES.items() <= first_row(run(target, **options)).items()
    assert not any(b"shipped late" in value for value in rows().values() if isinstance(value, bytes))
    later = run(target, [checks.tool_call("lookup"), MaxToolCalls(5)], **options)
    assert first_row(later).keys().isdisjoint({"tool_call.lookup", "MaxToolCalls", "trace_tool_calls"})
    assert "has no record of them" in str(later.verdict())
    assert len(provider.requests) == 3


def test_tool_calls_that_could_not_be_seen_are_not_scored(provider):
    async def through_aiohttp(text):
        import aiohttp

        body, headers = {"model": GPT, "messages": said(text)}, {"Authorization": f"Bearer {KEY}"}
        async with (
            aiohttp.ClientSession() as http,
            http.post(f"{provider.url}/chat/completions", json=body, headers=headers),
        ):
            return "Refunded."

    evaluators = [names, ToolCorrectness([]), checks.tool_call("lookup")]
    assert (
        first_row(run(through_aiohttp, evaluators)).keys().isdisjoint({"names", "ToolCorrectness", "tool_call.lookup"})
    )
    given = ev.Sweep.from_outputs([{"question": "a", "output": "b"}], outputs="output", evaluators=[names])
    assert "names" not in first_row(given.run(confirm=False))
    cases = ev.load_cases([{"question": "a", "reply": "b"}], inputs="question")
    logged = ev.sweep(str, cases=cases, logged={"prod": "reply"}, evaluators=[checks.tool_call("a")], confirm=False)
    assert "tool_call.a" not in first_row(logged)
    assert first_row(run(str.upper, [names]))["names"] == ""


def test_an_evaluator_of_tool_calls_is_free_and_ignores_other_fields_of_the_case(provider):
    target = chat_loop(provider)
    run(target, [names])
    cases = [Case(name="late", inputs=CASES[0].inputs, expected_output="new")]
    plan = ev.Sweep(target, cases=cases, evaluators=[names]).plan()
    assert (plan.new_scores, plan.new_judge_calls) == (0, 0)


def test_they_come_back_from_another_process(provider):
    url = provider.url

    def target(text):
        create = openai.OpenAI(base_url=url, api_key=KEY).chat.completions.create
        return create(model=GPT, messages=[{"role": "user", "content": text}]).id

    def count(ctx):
        return len(ev.tool_calls(ctx))

    with ProcessPoolExecutor(1) as pool:
        row = first_row(run(target, [count, ToolCorrectness(["lookup"])], executor=pool))
    assert (row["count"], row["ToolCorrectness"]) == (1, True)


def test_outside_a_sweep_unknown_tool_calls_are_an_error_and_not_a_zero():
    from pydantic_evals.evaluators import FunctionEvaluator

    dataset = Dataset(name="plain", cases=CASES, evaluators=[FunctionEvaluator(names)])
    (case,) = asyncio.run(dataset.evaluate(str.upper, progress=False)).cases
    assert "has no record of them" in case.evaluator_failures[0].error_message


@pytest.fixture
def tool_loop(project, provider, monkeypatch):
    return restored("tool_loop", project, provider, monkeypatch)


def test_calls_that_a_release_stored_gain_them_and_their_wrong_scores_are_made_again(tool_loop, provider):
    (run_id,) = ev.history()["run_id"]
    before = ev.load_run(run_id).df
    assert before["tool_call.lookup"].tolist() == [False, False]
    assert "ToolCorrectness" not in before
    plan = tool_loop.sweep().plan()
    assert (plan.new_calls, plan.new_judge_calls, plan.new_scores) == (0, 0, 5)
    df = tool_loop.sweep().run(verify=False).df
    assert [df[name].tolist() for name in ("tool_call.lookup", "ToolCorrectness", "own_tools")] == [[True, False]] * 3
    assert df["trace_tool_calls"].tolist() == [MADE[:1], None]
    assert tool_loop.sweep().plan().new_scores == 0
    assert provider.requests == []
