"""`load_traces` on the spans that real instrumentations emit, in each encoding."""

import json
from contextlib import suppress
from pathlib import Path

import openai
import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation._semconv import _OpenTelemetrySemanticConventionStability as Stability
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, ImageUrl
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_evals.evaluators import ToolCorrectness

import oryxnb as ev
from tests.support import replies
from tests.support.provider import KEY, PRICE, asker, model

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Telemetry:
    def __init__(self, monkeypatch):
        self._monkeypatch, exporter = monkeypatch, InMemorySpanExporter()
        self.provider, self.spans = TracerProvider(), exporter.get_finished_spans
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        self.span = self.provider.get_tracer("app").start_as_current_span

    def instrument_openai(self, conventions="gen_ai_latest_experimental", content="span_only"):
        self._monkeypatch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", conventions)
        self._monkeypatch.setenv(CONTENT, content)
        self._monkeypatch.setattr(Stability, "_initialized", False)  # It reads the variable once in a process.
        OpenAIInstrumentor().instrument(tracer_provider=self.provider)

    def agent(self, url, **settings):
        agent = Agent(model(url), instructions="Be brief.")
        agent.instrument = InstrumentationSettings(tracer_provider=self.provider, **settings)

        @agent.tool_plain
        def look_up(order: int):
            return {"status": "sent"}

        return agent


@pytest.fixture
def telemetry(monkeypatch):
    yield Telemetry(monkeypatch)
    if OpenAIInstrumentor().is_instrumented_by_opentelemetry:
        OpenAIInstrumentor().uninstrument()


def look_up_then_answer(request):
    answer = (
        "It was sent." if request["messages"][-1]["role"] == "tool" else {"name": "look_up", "arguments": {"order": 7}}
    )
    body = replies.chat(request, answer)
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 800}
    return 200, {}, body


def as_otlp(spans):
    """OTLP JSON is protobuf's JSON, but with numbers for enums and hex for ids."""
    batch = json.loads(MessageToJson(encode_spans(spans), use_integers_for_enums=True))
    by_start = {str(span.start_time): span for span in spans}
    for scope in batch["resourceSpans"][0]["scopeSpans"]:
        for record in scope["spans"]:
            span = by_start[record["startTimeUnixNano"]]
            record |= {"traceId": f"{span.context.trace_id:032X}", "spanId": f"{span.context.span_id:016X}"}
            record |= {"parentSpanId": f"{span.parent.span_id:016x}"} if span.parent else {}
    return json.dumps(batch)


ENCODINGS = {
    "the Collector's lines": lambda spans: "".join(as_otlp([span]) + "\n" for span in spans),
    "one OTLP document": as_otlp,
    "protobuf's own JSON": lambda spans: MessageToJson(encode_spans(spans)),
    "the SDK's lines": lambda spans: "".join(span.to_json(indent=None) + "\n" for span in spans),
    "the console exporter": lambda spans: "".join(span.to_json() + "\n" for span in spans),
    "a list": lambda spans: f"[{','.join(span.to_json() for span in spans)}]",
}


@pytest.mark.parametrize("nested", [False, True], ids=["pydantic-ai", "and openai-v2 inside it"])
def test_an_agents_run_is_one_case_that_costs_what_the_same_run_does_live(telemetry, provider, nested):
    provider.answer = look_up_then_answer
    if nested:
        telemetry.instrument_openai()
    telemetry.agent(provider.url).run_sync("Where is order 7?")
    root = telemetry.spans()[-1]
    for encode in ENCODINGS.values():
        Path("traces.json").write_text(encode(telemetry.spans()))
        [case] = cases = ev.load_traces("traces.json")
        assert case.name == f"trace-{root.context.trace_id % 16**12:012x}"
        assert case.inputs == [{"role": "user", "content": "Where is order 7?"}]
        assert (case.metadata["system"], case.metadata["logged"]) == ("Be brief.", "It was sent.")
        assert case.metadata["logged_cost"] == pytest.approx(2 * (200 * 0.15 + 800 * 0.075 + 500 * 0.6) / 1e6)
        assert case.metadata["logged_duration_s"] == pytest.approx((root.end_time - root.start_time) / 1e9, abs=1e-5)
    assert len(provider.requests) == 2

    def live(messages):
        return Telemetry(None).agent(provider.url).run_sync(messages[0]["content"]).output

    evaluators = [ToolCorrectness(["look_up"]), lambda ctx: {"order": ev.tool_calls(ctx)[0].args["order"]}]
    df = ev.Sweep(live, cases=cases, logged="prod", evaluators=evaluators).run(confirm=False).df
    assert df[["ToolCorrectness", "order"]].values.tolist() == [[True, 7]] * 2
    for column in ("output", "input_tokens", "output_tokens", "cache_read_tokens", "requests", "cost"):
        assert df[column][0] == pytest.approx(df[column][1]), column
    assert df["trace_tool_calls"][0] == [{"name": "look_up", "args": {"order": 7}, "result": {"status": "sent"}}]


def test_a_plain_clients_requests_in_one_span_are_one_case(telemetry, provider):
    telemetry.instrument_openai()
    client, ask = openai.OpenAI(base_url=provider.url, api_key=KEY), asker(provider.url)
    with telemetry.span("answer"):
        client.embeddings.create(model="text-embedding-3-small", input="a")
        ask(ask("a") + "b")
    [case] = ev.load_traces(telemetry.spans())
    assert (case.inputs, case.metadata["logged"]) == ([{"role": "user", "content": "a"}], "ab")
    assert case.metadata["logged_cost"] == pytest.approx(2 * PRICE + 1000 * 0.02 / 1e6)


def test_a_request_in_the_middle_of_a_tool_loop_has_inputs_that_can_be_sent_again(telemetry, provider):
    telemetry.instrument_openai()
    call = {"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": '{"order": 7}'}}
    messages = [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "sent"},
    ]
    openai.OpenAI(base_url=provider.url, api_key=KEY).chat.completions.create(model="gpt-4o-mini", messages=messages)
    [case] = ev.load_traces(telemetry.spans())
    assert case.inputs == messages
    assert "tools" not in case.metadata["logged_trace"]


def test_an_image_is_kept_from_whichever_instrumentation_recorded_it(telemetry, provider):
    telemetry.instrument_openai()  # It records no content that is a list.
    telemetry.agent(provider.url).run_sync(["What is this?", ImageUrl("https://images.invalid/a.png")])
    [case] = ev.load_traces(telemetry.spans())
    assert case.inputs == provider.requests[0]["messages"][1:]


@pytest.mark.parametrize(("usage", "cost"), [(True, pytest.approx(PRICE)), (False, None)])
def test_a_stream_has_a_cost_only_if_it_reported_its_tokens(telemetry, provider, usage, cost):
    telemetry.instrument_openai()
    create = openai.OpenAI(base_url=provider.url, api_key=KEY).chat.completions.create
    messages = [{"role": "user", "content": "A reply in several pieces"}]
    list(create(model="gpt-4o-mini", messages=messages, stream=True, stream_options={"include_usage": usage}))
    [case] = ev.load_traces(telemetry.spans())
    assert (case.metadata["logged"], case.metadata["logged_cost"]) == ("A reply in several pieces", cost)


def test_a_failed_request_is_a_case_with_no_output_and_no_key(telemetry, provider):
    telemetry.instrument_openai()
    provider.answer = lambda request: (500, {})
    with suppress(openai.InternalServerError):
        asker(provider.url)("a")
    assert KEY in telemetry.spans()[0].to_json()
    for encode in ENCODINGS.values():
        Path("traces.json").write_text(encode(telemetry.spans()))
        with pytest.warns(UserWarning, match="1 trace .* with no output to score, since it failed"):
            [case] = ev.load_traces("traces.json")
        assert (case.metadata["logged"], case.metadata["logged_cost"]) == (None, None)
        assert case.metadata["logged_trace"]["error"].startswith("The trace failed: InternalServerError")
        assert KEY not in repr(case)


@pytest.mark.parametrize("settings", [("", "true"), ("gen_ai_latest_experimental", "no_content"), None])
def test_spans_with_no_content_are_refused_with_the_settings_that_record_it(telemetry, provider, settings):
    if settings:
        telemetry.instrument_openai(*settings)
        asker(provider.url)("a")
    else:
        telemetry.agent(provider.url, include_content=False).run_sync("a")
    with pytest.raises(
        ev.CaseFileError, match=f"no message content was recorded.*{CONTENT}=span_only.*include_content"
    ):
        ev.load_traces(telemetry.spans())
