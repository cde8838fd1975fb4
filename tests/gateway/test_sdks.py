"""Each SDK, as its users call it: priced, shown, replayed and verified with no set-up."""

import base64
import json

import anthropic
import boto3
import httpx
import httpx2
import openai
import pytest
import requests
import urllib3
from genai_prices import Usage, calc_price
from google import genai
from pydantic import TypeAdapter
from pydantic_ai import Agent, Embedder
from pydantic_ai.embeddings.openai import OpenAIEmbeddingModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case

import oryxnb as ev
from tests.support import replies
from tests.support.provider import AWS_KEY_ID, KEY, PRICE, asker, model
from tests.support.sweeps import edited, numbers

GPT, CLAUDE, GEMINI = "gpt-4o-mini", "claude-sonnet-4-5", "gemini-2.5-flash"
ON_BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
AWS = {"aws_access_key_id": AWS_KEY_ID, "aws_secret_access_key": "test"}
USAGE = {"stream_options": {"include_usage": True}}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 20


def said(text):
    return [{"role": "user", "content": text}]


def gemini(server):
    return genai.Client(api_key=KEY, http_options={"base_url": server.root})


def openai_chat(server):
    return asker(server.url)


def openai_stream(server):
    create = openai.OpenAI(base_url=server.url, api_key=KEY).chat.completions.create

    def ask(text):
        chunks = create(model=GPT, messages=said(text), stream=True, **USAGE)
        return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)

    return ask


def openai_async_stream(server):
    client = openai.AsyncOpenAI(base_url=server.url, api_key=KEY)

    async def ask(text):
        chunks = await client.chat.completions.create(model=GPT, messages=said(text), stream=True, **USAGE)
        return "".join([choice.delta.content or "" async for chunk in chunks for choice in chunk.choices])

    return ask


def openai_responses(server):
    client = openai.OpenAI(base_url=server.url, api_key=KEY)
    return lambda text: client.responses.create(model=GPT, input=text).output_text


def openai_responses_stream(server):
    client = openai.OpenAI(base_url=server.url, api_key=KEY)
    return lambda text: list(client.responses.create(model=GPT, input=said(text), stream=True))[-1].response.output_text


def anthropic_messages(server):
    client = anthropic.Anthropic(base_url=server.root, api_key=KEY)
    return lambda text: client.messages.create(model=CLAUDE, max_tokens=9, messages=said(text)).content[0].text


def anthropic_async_stream(server):
    client = anthropic.AsyncAnthropic(base_url=server.root, api_key=KEY)

    async def ask(text):
        async with client.messages.stream(model=CLAUDE, max_tokens=9, messages=said(text)) as stream:
            return await stream.get_final_text()

    return ask


def gemini_whole(server):
    client = gemini(server)
    return lambda text: client.models.generate_content(model=GEMINI, contents=text).text


def gemini_stream(server):
    client = gemini(server)
    return lambda text: "".join(c.text for c in client.models.generate_content_stream(model=GEMINI, contents=text))


def agent_stream(server):
    agent = Agent(model(server.url))

    async def ask(text):
        async with agent.run_stream(text) as result:
            return await result.get_output()

    return ask


def litellm_sync(server):
    from litellm import completion

    options = {"model": f"openai/{GPT}", "api_base": server.url, "api_key": KEY}
    return lambda text: completion(messages=said(text), **options).choices[0].message.content


def litellm_async_anthropic(server):
    from litellm import acompletion

    options = {"model": f"anthropic/{CLAUDE}", "api_base": server.root, "api_key": KEY}

    async def ask(text):
        return (await acompletion(messages=said(text), **options)).choices[0].message.content

    return ask


def langchain(server):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model=GPT, base_url=server.url, api_key=KEY)
    return lambda text: chat.invoke(text).content


def bedrock(server):
    return boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=server.root, **AWS)


def conversation(text):
    return {"modelId": ON_BEDROCK, "messages": [{"role": "user", "content": [{"text": text}]}]}


def invocation(text):
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": said(text)}
    return {"modelId": ON_BEDROCK, "body": json.dumps(body)}


def boto3_converse(server):
    client = bedrock(server)
    return lambda text: client.converse(**conversation(text))["output"]["message"]["content"][0]["text"]


def boto3_converse_stream(server):
    client = bedrock(server)

    def ask(text):
        events = client.converse_stream(**conversation(text))["stream"]
        return "".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)

    return ask


def boto3_invoke(server):
    client = bedrock(server)
    return lambda text: json.load(client.invoke_model(**invocation(text))["body"])["content"][0]["text"]


def boto3_invoke_stream(server):
    client = bedrock(server)

    def ask(text):
        events = client.invoke_model_with_response_stream(**invocation(text))["body"]
        return "".join(json.loads(event["chunk"]["bytes"]).get("delta", {}).get("text", "") for event in events)

    return ask


def anthropic_on_bedrock(server):
    return anthropic.AnthropicBedrock(
        base_url=server.root, aws_region="us-east-1", aws_access_key=AWS_KEY_ID, aws_secret_key="test"
    )


def anthropic_bedrock(server):
    client = anthropic_on_bedrock(server)
    return lambda text: client.messages.create(model=ON_BEDROCK, max_tokens=9, messages=said(text)).content[0].text


def anthropic_bedrock_stream(server):
    client = anthropic_on_bedrock(server)

    def ask(text):
        with client.messages.stream(model=ON_BEDROCK, max_tokens=9, messages=said(text)) as stream:
            return stream.get_final_text()

    return ask


def litellm_bedrock(server):
    from litellm import completion

    options = {"aws_bedrock_runtime_endpoint": server.root, "aws_region_name": "us-east-1", **AWS}
    return lambda text: completion(f"bedrock/{ON_BEDROCK}", said(text), **options).choices[0].message.content


def plain_requests(server):
    server.compressed, session = True, requests.Session()
    session.headers["Authorization"] = f"Bearer {KEY}"

    def ask(text):
        reply = session.post(f"{server.url}/chat/completions", json={"model": GPT, "messages": said(text)})
        return reply.json()["choices"][0]["message"]["content"]

    return ask


def plain_requests_stream(server):
    def ask(text):
        body, headers = {"model": GPT, "messages": said(text), "stream": True, **USAGE}, {"x-api-key": KEY}
        with requests.post(f"{server.url}/chat/completions", json=body, headers=headers, stream=True) as reply:
            events = [json.loads(line[6:]) for line in reply.iter_lines() if line.startswith(b"data: {")]
        return "".join(choice["delta"].get("content", "") for event in events for choice in event["choices"])

    return ask


def plain_urllib3(server):
    assert hasattr(urllib3.HTTPConnectionPool, "_make_request")
    pool = urllib3.PoolManager(maxsize=1, block=True, headers={"x-api-key": KEY})

    def ask(text):
        reply = pool.request("POST", f"{server.url}/chat/completions", json={"model": GPT, "messages": said(text)})
        return reply.json()["choices"][0]["message"]["content"]

    return ask


# Each with its model, and the input tokens that its protocol's reply says were cached.
SDKS = [
    (openai_chat, GPT, 0),
    (openai_stream, GPT, 0),
    (openai_async_stream, GPT, 0),
    (openai_responses, GPT, 400),
    (openai_responses_stream, GPT, 400),
    (anthropic_messages, CLAUDE, 400),
    (anthropic_async_stream, CLAUDE, 400),
    (gemini_whole, GEMINI, 400),
    (gemini_stream, GEMINI, 400),
    (agent_stream, GPT, 0),
    (litellm_sync, GPT, 0),
    (litellm_async_anthropic, CLAUDE, 400),
    (langchain, GPT, 0),
    (boto3_converse, ON_BEDROCK, 400),
    (boto3_converse_stream, ON_BEDROCK, 400),
    (boto3_invoke, ON_BEDROCK, 400),
    (boto3_invoke_stream, ON_BEDROCK, 400),
    (anthropic_bedrock, ON_BEDROCK, 400),
    (anthropic_bedrock_stream, ON_BEDROCK, 400),
    (litellm_bedrock, ON_BEDROCK, 400),
    (plain_requests, GPT, 0),
    (plain_requests_stream, GPT, 0),
    (plain_urllib3, GPT, 0),
]


@pytest.mark.parametrize(("sdk", "name", "cached"), SDKS)
def test_a_request_is_priced_shown_replayed_and_verified(provider, project, sdk, name, cached):
    provider.answer = lambda request: replies.Cut("Grüße, and so") if "long" in str(request) else "Grüße from Oslo"
    usage = Usage(input_tokens=1000, output_tokens=500, cache_read_tokens=cached)
    cost = float(calc_price(usage, name, provider_id="aws" if name == ON_BEDROCK else None).total_price)
    cases, ask = [{"name": "a", "text": "brief"}, {"name": "b", "text": "long"}], sdk(provider)
    sweep = ev.Sweep(ask, cases=ev.load_cases(cases, inputs="text"))
    result = sweep.run(confirm=False)

    columns = ["output", "input_tokens", "output_tokens", "total_tokens", "truncated"]
    rows = [["Grüße from Oslo", 1000, 500, 1500, False], ["Grüße, and so", 1000, 500, 1500, True]]
    assert result.df[columns].values.tolist() == rows
    assert (result.df["cost"].tolist(), result.spent) == (pytest.approx([cost] * 2), pytest.approx(2 * cost))
    assert (
        result.requests[["by", "model", "status", "cached_tokens"]].values.tolist()
        == [["target", name, 200, cached]] * 2
    )
    (step,) = result.transcript("a").steps
    assert ([(m.role, m.text) for m in step.messages], step.reply.text) == ([("user", "brief")], "Grüße from Oslo")

    found = sweep.verify()
    assert (found.checked, found.changed) == (2, []), found
    again = ev.sweep(edited(ask), cases=ev.load_cases(cases, inputs="text"), confirm=False)
    assert (again.df[columns].values.tolist(), again.new_calls, again.spent) == (rows, 2, 0)
    assert len(provider.requests) == 2
    assert not [file for file in project.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    "answer", ["Some text of two pieces", replies.Cut("Cut"), {"name": "f", "arguments": {"a": 1}}]
)
def test_the_stand_ins_replies_have_the_sdks_own_types(answer):
    whole, streamed = {"model": "m"}, {"model": "m", "stream": True, **USAGE}
    typed = [
        (openai.types.chat.ChatCompletion, [replies.chat(whole, answer)]),
        (openai.types.chat.ChatCompletionChunk, replies.chat(streamed, answer)[:-1]),
        (openai.types.responses.Response, [replies.responses(whole, answer)]),
        (openai.types.CreateEmbeddingResponse, [replies.to("/embeddings", whole, answer)]),
        (anthropic.types.Message, [replies.anthropic(whole, answer)]),
        (anthropic.types.RawMessageStreamEvent, replies.anthropic(streamed, answer)),
        (genai.types.GenerateContentResponse, replies.gemini("m", answer, stream=True)),
    ]
    for kind, bodies in typed:
        assert all(map(TypeAdapter(kind).validate_python, bodies))


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_the_one_private_name_is_still_there_and_a_bare_client_is_seen(provider, library):
    assert all(hasattr(client, "_transport_for_url") for client in (library.Client, library.AsyncClient))
    provider.compressed, headers = True, {"Authorization": f"Bearer {KEY}"}

    def target(n):
        url = f"{provider.url}/chat/completions"
        reply = library.post(url, json={"model": GPT, "messages": said("Hi")}, headers=headers)
        return reply.json()["choices"][0]["message"]["content"], reply.elapsed.total_seconds() > 0

    sweep = ev.Sweep(target, cases=numbers(1), ignore=["provider"])
    assert sweep.run(confirm=False).df[["output", "cost"]].values.tolist() == [[["Hi", True], pytest.approx(PRICE)]]
    assert (sweep.verify().checked, sweep.verify().changed, len(provider.requests)) == (1, [], 1)


def test_tools_and_images_read_alike_in_every_protocol(provider):
    provider.answer = lambda request: {"name": "look_up", "arguments": {"order": "number 7"}}
    data, url = base64.b64encode(PNG).decode(), f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    gpt, claude = (
        openai.OpenAI(base_url=provider.url, api_key=KEY),
        anthropic.Anthropic(base_url=provider.root, api_key=KEY),
    )
    google, call = gemini(provider), {"name": "look_up", "arguments": "{}"}

    def target(n):
        turns = [
            {"role": "developer", "content": "Be brief."},
            *said([{"type": "text", "text": "Where?"}, {"type": "image_url", "image_url": {"url": url}}]),
            {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": "c", "content": "shipped"},
        ]
        list(gpt.chat.completions.create(model=GPT, messages=turns, stream=True))
        turns = [
            *said([{"type": "input_text", "text": "Where?"}, {"type": "input_image", "image_url": url}]),
            {"type": "function_call", "call_id": "c", **call},
            {"type": "function_call_output", "call_id": "c", "output": "shipped"},
        ]
        gpt.responses.create(model=GPT, instructions="Be brief.", input=turns)
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        turns = [
            *said([{"type": "text", "text": "Where?"}, image]),
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "look_up", "input": {}}]},
            *said([{"type": "tool_result", "tool_use_id": "c", "content": "shipped"}]),
        ]
        list(claude.messages.create(model=CLAUDE, max_tokens=9, system="Be brief.", messages=turns, stream=True))
        turns = [
            {"role": "user", "parts": [{"text": "Where?"}, {"inline_data": {"mime_type": "image/png", "data": PNG}}]},
            {"role": "model", "parts": [{"function_call": {"name": "look_up", "args": {}}}]},
            {"role": "user", "parts": [{"function_response": {"name": "look_up", "response": {"is": "shipped"}}}]},
        ]
        google.models.generate_content(model=GEMINI, contents=turns, config={"system_instruction": "Be brief."})

    transcript = ev.sweep(target, cases=numbers(1), confirm=False).transcript("c0")
    assert len(transcript.steps) == 4
    for step in transcript.steps:
        system, user, assistant, tool = step.messages
        assert [message.role for message in step.messages] == ["system", "user", "assistant", "tool"]
        assert (system.text, user.text, user.images) == ("Be brief.", "Where?", (PNG,))
        assert (assistant.tool_calls[0].name, "shipped" in tool.text, bool(tool.answers)) == ("look_up", True, True)
        assert [(c.name, c.arguments) for c in step.reply.tool_calls] == [("look_up", {"order": "number 7"})]
    assert 'reply: calls look_up({"order": "number 7"})' in str(transcript)
    assert "number 7" in transcript._repr_html_()


def test_an_embedder_is_counted_once_beside_its_agent(provider):
    embedder = Embedder(
        OpenAIEmbeddingModel("text-embedding-3-small", provider=OpenAIProvider(base_url=provider.url, api_key=KEY))
    )
    agent = Agent(model(provider.url))

    async def target(n):
        await embedder.embed_query("Where?")
        return (await agent.run("Where?")).output

    result = ev.sweep(target, cases=numbers(1), confirm=False)
    assert result.df[["input_tokens", "cost"]].values.tolist() == [[2000, pytest.approx(PRICE + 0.00002)]]
    assert [step.reply.text for step in result.transcript("c0").steps] == ["[1 embedding]", "Where?"]


def test_a_request_that_cannot_be_read_leaves_the_cost_unknown_and_the_call_unverifiable(provider):
    ask, google = asker(provider.url), gemini(provider)

    async def target(n):
        # With aiohttp installed, this client sends its async requests with that.
        return ask(n) + (await google.aio.models.generate_content(model=GEMINI, contents="Hi")).text

    sweep = ev.Sweep(target, cases=numbers(1))
    result = sweep.run(confirm=False)
    assert (result.df["error"][0], "cost" in result.df, result.spent) == (None, False, None)
    assert "A model request was not recorded: it was sent with aiohttp" in str(result)
    assert (sweep.verify().unverifiable, len(provider.requests)) == (1, 2)


def test_an_sdks_own_reply_object_is_an_output(provider):
    from langchain_openai import ChatOpenAI
    from litellm import completion

    gpt, claude = (
        openai.OpenAI(base_url=provider.url, api_key=KEY),
        anthropic.Anthropic(base_url=provider.root, api_key=KEY),
    )
    google, chat = gemini(provider), ChatOpenAI(model=GPT, base_url=provider.url, api_key=KEY)
    url, provider.answer = provider.url, lambda request: "Oslo"
    asks = {
        "chat": lambda: gpt.chat.completions.create(model=GPT, messages=said("?")),
        "responses": lambda: gpt.responses.create(model=GPT, input="?"),
        "anthropic": lambda: claude.messages.create(model=CLAUDE, max_tokens=9, messages=said("?")),
        "gemini": lambda: google.models.generate_content(model=GEMINI, contents="?"),
        "litellm": lambda: completion(model=f"openai/{GPT}", api_base=url, api_key=KEY, messages=said("?")),
        "langchain": lambda: chat.invoke("?"),
    }

    def text(ctx):
        match ctx.inputs:
            case "chat" | "litellm":
                return ctx.output.choices[0].message.content
            case "responses":
                return ctx.output.output_text
            case "anthropic":
                return ctx.output.content[0].text
        return ctx.output.text if ctx.inputs == "gemini" else ctx.output.content

    result = ev.sweep(
        lambda sdk: asks[sdk](), cases=[Case(inputs=sdk) for sdk in asks], evaluators=[text], confirm=False
    )
    assert result.df[["error", "evaluator_error", "text"]].values.tolist() == [[None, None, "Oslo"]] * len(asks)


def test_a_run_result_or_a_stream_is_refused_with_the_fix_and_the_fix_costs_nothing(provider):
    agent, client = Agent(model(provider.url)), openai.OpenAI(base_url=provider.url, api_key=KEY)
    with pytest.raises(ev.StoreError, match=r"Return `result\.output`"):
        ev.sweep(lambda n: agent.run_sync("Hi"), cases=numbers(1), confirm=False)
    result = ev.sweep(lambda n: agent.run_sync("Hi").output, cases=numbers(1), confirm=False)
    assert (result.df["output"][0], len(provider.requests)) == ("Hi", 1)
    create = client.chat.completions.create
    with pytest.raises(ev.StoreError, match="Read the stream to its end"):
        ev.sweep(lambda n: create(model=GPT, messages=said("Hi"), stream=True), cases=numbers(1), confirm=False)


def test_bedrock_counts_any_models_tokens_in_its_headers(provider):
    counts = {"x-amzn-bedrock-input-token-count": 1000, "x-amzn-bedrock-output-token-count": 500}
    provider.answer = lambda request: (200, counts, {"generation": "Hello", "stop_reason": "length"})
    client, name = bedrock(provider), "meta.llama3-1-8b-instruct-v1:0"

    def ask(n):
        return json.load(client.invoke_model(modelId=name, body=json.dumps({"prompt": "Hi"}))["body"])["generation"]

    result = ev.sweep(ask, cases=numbers(1), confirm=False)
    cost = calc_price(Usage(input_tokens=1000, output_tokens=500), name, provider_id="aws").total_price
    assert (result.spent, result.df["truncated"][0]) == (pytest.approx(float(cost)), True)
    assert result.transcript("c0").steps[0].reply.text == "Hello"


def test_an_error_inside_a_bedrock_stream_is_the_providers_and_is_retried(provider):
    broken = replies.Frames([replies.frame("throttlingException", {"message": "Slow down."}, error=True)])
    provider.answer = lambda request: (200, {}, broken) if len(provider.requests) == 1 else "Fine"
    result = ev.sweep(boto3_converse_stream(provider), cases=["Hi"], confirm=False)
    assert (result.df["output"].tolist(), len(provider.requests)) == (["Fine"], 2)


def test_a_bedrock_conversation_shows_its_tools_and_images(provider):
    client, provider.answer = bedrock(provider), lambda request: "Shipped"
    turns = [
        {"role": "user", "content": [{"text": "Where?"}, {"image": {"format": "png", "source": {"bytes": PNG}}}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "t", "name": "find", "input": {"order": 7}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "t", "content": [{"json": {"sent": True}}]}}]},
    ]
    result = ev.sweep(
        lambda n: client.converse(modelId=ON_BEDROCK, messages=turns)["stopReason"], cases=numbers(1), confirm=False
    )
    asked, called, answered = result.transcript("c0").steps[0].messages
    assert (asked.images, called.tool_calls[0].arguments) == ((PNG,), {"order": 7})
    assert (answered.role, answered.text, answered.answers) == ("tool", '{"sent": true}', "t")
