"""`load_traces` on exports that are disordered, incomplete or not traces at all."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import oryxnb as ev
from tests.support.provider import PRICE
from tests.support.spans import batch, chat, export, message, name_of, span

pytestmark = pytest.mark.filterwarnings("ignore:.* traces? \\(trace-")

CALL = {"type": "tool_call", "id": "c1", "name": "look_up", "arguments": {"order": 7}}
RESULT = {"type": "tool_call_response", "id": "c1", "response": "sent"}
AFTER_TOOL = [message("user", "Hi"), message("assistant", CALL), message("tool", RESULT)]
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "gpt-4o-mini"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c1", "gen_ai.tool.call.result": "on the span"}
NO_USAGE = {"gen_ai.usage.input_tokens": None, "gen_ai.usage.output_tokens": None}


def agent_run(trace):
    """The agent's span repeats its requests' usage, and has the answer among its messages."""
    totals = {"gen_ai.usage.input_tokens": 2000, "gen_ai.usage.output_tokens": 1000}
    whole = {"gen_ai.input.messages": json.dumps([*AFTER_TOOL, message("assistant", "Hello")])}
    return [
        span(trace, 1, at=(0, 5)),
        span(trace, 2, 1, (0, 4), AGENT | totals | whole),
        chat(trace, 3, 2, (0, 1), reply=[CALL]),
        span(trace, 4, 2, (1, 2), TOOL),
        chat(trace, 5, 2, (2, 3), asked=AFTER_TOOL),
    ]


def only(*spans):
    [case] = ev.load_traces(batch(spans))
    return case


def test_an_agents_trace_is_its_first_request_its_last_reply_and_all_of_its_cost_and_time():
    case = only(*agent_run(1))
    assert (case.name, case.inputs, case.expected_output) == (name_of(1), [{"role": "user", "content": "Hi"}], None)
    details = case.metadata.pop("logged_trace")
    assert case.metadata == {
        "trace_id": f"{1:032x}",
        "conversation_id": None,
        "system": "Be kind.",
        "logged": "Hello",
        "logged_cost": pytest.approx(2 * PRICE),
        "logged_duration_s": 5,
    }
    assert details["tools"] == [{"name": "look_up", "args": {"order": 7}, "result": "sent"}]


@given(st.permutations([*agent_run(1), *agent_run(2), *agent_run(1)[2:]]), st.integers(0, 13), st.integers(0, 13))
def test_order_duplicates_and_the_split_into_lines_and_files_change_nothing(spans, first, second):
    first, second = sorted([first, second])
    files = [export(spans[:first], spans[first:second]), export(spans[second:], name="rotated.jsonl")]
    assert ev.load_traces(files) == ev.load_traces(batch([*agent_run(1), *agent_run(2)]))


def test_names_stay_as_the_export_grows_and_differ_for_ids_that_end_alike():
    assert [case.name for case in ev.load_traces(batch([chat(3), chat(2)]))] == [name_of(2), name_of(3)]
    alike = chat(2) | {"traceId": f"f{2:031x}"}
    assert {case.name for case in ev.load_traces(batch([chat(2), alike]))} == {f"trace-{c}{2:031x}" for c in "0f"}


def test_messages_may_be_structures_and_the_file_compressed_among_logs():
    more = {
        "gen_ai.input.messages": [message("user", "a", "b")],
        "gen_ai.system_instructions": message("", "Hush")["parts"],
    }
    lines = [
        {"resourceLogs": []},
        batch([chat(1, more=more, reply=[{"type": "reasoning", "content": "Hm"}, "x", "y"])]),
    ]
    Path("t.jsonl.gz").write_bytes(gzip.compress("\r\n".join(map(json.dumps, lines)).encode("utf-8-sig")))
    [case] = ev.load_traces("t.jsonl.gz")
    assert (case.inputs[0]["content"], case.metadata["system"], case.metadata["logged"]) == ("a\n\nb", "Hush", "xy")


def reply_id(text, tokens=1000):
    return {"gen_ai.response.id": text, "gen_ai.usage.input_tokens": tokens}


@pytest.mark.parametrize(
    ("spans", "requests"),
    [
        ([chat(1, 1, 0, (0, 3)), span(1, 2, 1, (0, 3)), chat(1, 3, 2, (1, 2))], 1),
        ([chat(1, 1, 0, (0, 3)), chat(1, 2, 1, (1, 2), more=NO_USAGE)], 1),
        ([chat(1, 1, 0, (0, 3)), chat(1, 2, 1, error="429"), chat(1, 3, 1, (1, 2), more=NO_USAGE)], 1),
        ([span(1, 1, at=(0, 3)), chat(1, 2, 1, error="429"), chat(1, 3, 1, (1, 2))], 1),
        ([span(1, 1), chat(1, 2, 1, (0, 3), more=reply_id("a")), chat(1, 3, 1, (1, 2), more=reply_id("a"))], 1),
        ([span(1, 1), chat(1, 2, 1, (0, 3), more=reply_id("a")), chat(1, 3, 1, (1, 2), more=reply_id("b"))], 2),
        (
            [
                chat(1, 1, 0, (0, 3), more=reply_id("b", 2000)),
                chat(1, 2, 1, more=reply_id("a")),
                chat(1, 3, 1, (1, 2), more=reply_id("b")),
            ],
            2,
        ),
        ([chat(1, 1, 0, (0, 3)), span(1, 2, 1, (1, 2), TOOL), chat(1, 3, 2, (1, 2), reply="Of the tool")], 2),
        ([chat(1, 1, 0, (0, 3), more=reply_id("a", 500)), chat(1, 2, 1, (1, 2), more=reply_id("b", 1500))], 2),
        ([span(1, 1, 0, (0, 3), AGENT), chat(1, 2, 1, more=AGENT)], 1),
    ],
    ids=[
        "one inside another",
        "only the outer has tokens",
        "retried inside another",
        "retried",
        "one beside another",
        "in parallel",
        "a loop inside one that sums it",
        "a tool's own request",
        "made while a stream was open",
        "an agent on a server",
    ],
)
def test_each_request_is_counted_once(spans, requests):
    metadata = only(*spans).metadata
    assert (metadata["logged"], metadata["logged_cost"]) == ("Hello", pytest.approx(requests * PRICE))


@pytest.mark.parametrize(
    ("more", "dollars"),
    [
        ({"gen_ai.usage.cache_read.input_tokens": 800}, (200 * 0.15 + 800 * 0.075 + 500 * 0.6) / 1e6),
        ({"gen_ai.request.model": "my-deployment", "gen_ai.response.model": "gpt-4o-mini-2024-07-18"}, PRICE),
        (NO_USAGE | {"gen_ai.usage.prompt_tokens": 1000, "gen_ai.usage.completion_tokens": 500}, PRICE),
        (
            {"gen_ai.request.model": "claude-haiku-4-5", "gen_ai.usage.cache_creation.input_tokens": 400},
            (600 * 1 + 400 * 1.25 + 500 * 5) / 1e6,
        ),
        ({"operation.cost": 0.5}, 0.5),
        ({"gen_ai.request.model": "our-own-model"}, None),
        ({"gen_ai.usage.output_tokens": None}, None),
        ({"gen_ai.usage.input_tokens": -5}, None),
        ({"gen_ai.usage.cache_read.input_tokens": 5000}, None),
    ],
)
def test_a_traces_cost_is_whole_or_unknown(more, dollars):
    cases = ev.load_traces(batch([span(1, 1), chat(1, 2, 1), chat(1, 3, 1, (1, 2), more=more)]))
    assert cases[0].metadata["logged_cost"] == (dollars and pytest.approx(PRICE + dollars))
    assert ("with an unknown cost" in repr(cases)) == (dollars is None)


@pytest.mark.parametrize(
    ("spans", "error"),
    [
        ([chat(2, error="Overloaded")], "The trace failed: Overloaded"),
        ([span(2, 1, error="Bad format"), chat(2, 2, 1)], "The trace failed: Bad format"),
        ([chat(2, reply=["Let me look.", CALL])], "no final text: it ends with a tool call"),
        ([chat(2, reply=[])], "no final text: its last reply has no text"),
        ([chat(2, more={"gen_ai.output.messages": '[{"role": "assi'})], "its last reply was not recorded whole"),
        ([chat(2, 2, 1)], "The trace is incomplete"),
    ],
)
def test_a_trace_with_no_answer_is_counted_and_named_and_not_scored(spans, error):
    with pytest.warns(UserWarning, match=f"1 trace \\({name_of(2)}\\) with no output to score"):
        cases = ev.load_traces(batch([chat(1), *spans]))
    result = ev.Sweep(str, cases=cases, logged="prod", evaluators=[said], metric="said").run(confirm=False)
    assert result.summary()[["value", "n", "unscored"]].to_numpy().tolist() == [[1, 1, 1], [1, 2, 0]]
    assert error in result.df["error"][1]
    assert f"NOT SCORED: 1 call in prod ({name_of(2)})" in str(result.verdict())


def said(ctx):
    return bool(ctx.output)


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        (
            [span(2, 1), chat(2, 2, 1, more={"gen_ai.input.messages": None}), chat(2, 3, 1, (1, 2))],
            "no message content",
        ),
        ([chat(2, more={"gen_ai.input.messages": '[{"role": "us'})], "a limit on an attribute's length"),
        ([chat(2, asked=[message("user", {"type": "file", "file_id": "f"})])], "a part that is not text"),
        ([chat(2, asked=[message("system", "Write a poem.")])], "no message but a system one"),
        ([item for item in agent_run(2) if item["spanId"] != f"{3:016x}"], "the first request is missing"),
    ],
)
def test_a_trace_with_no_usable_inputs_is_named_on_the_bill_and_in_the_verdict(spans, cause):
    cases = ev.load_traces(batch([chat(1), *spans]))
    assert [case.name for case in cases] == [name_of(1)]
    [notice] = cases.notices
    assert notice.startswith(f"1 trace ({name_of(2)}) left out")
    assert cause in notice
    sweep = ev.Sweep(str, cases=cases, logged="prod")
    assert str(sweep.plan()).count(notice) == str(sweep.run(confirm=False).verdict()).count(notice) == 1


def test_an_agent_that_used_more_than_its_spans_show_has_no_cost_even_with_prices():
    cases = ev.load_traces(batch([span(1, 1, 0, (0, 1), AGENT | {"gen_ai.usage.input_tokens": 2000}), chat(1, 2, 1)]))
    assert cases[0].metadata["logged_cost"] is None
    assert "cost" not in ev.Sweep(str, cases=cases, logged="prod", prices={"gpt-4o-mini": (1, 1)}).result.df


def test_a_parent_in_another_service_or_filtered_from_every_trace_is_no_loss():
    served = ev.load_traces(batch([chat(1), chat(2), span(3, 2, 1, kind=2), chat(3, 3, 2), span(4, 1)]))
    assert ([case.metadata["logged"] for case in served], served.notices) == (["Hello"] * 3, ())
    assert f"1 trace ({name_of(4)}) left out, with no request" in repr(served)
    filtered = ev.load_traces(batch([chat(1, 2, 1), chat(2, 2, 1)]))
    assert [case.metadata["logged"] for case in filtered] == ["Hello"] * 2
    assert "with no root span" in filtered.notices[0]


def test_a_reply_that_was_appended_to_the_recorded_history_is_no_input():
    history = [message("user", "Hi"), message("assistant", "Hello")]
    assert only(chat(1, asked=history)).inputs == [{"role": "user", "content": "Hi"}]
    assert len(only(chat(1, asked=history, reply=" there")).inputs) == 2


def test_a_trace_of_several_user_turns_is_named():
    later = [message("user", "Hi"), message("assistant", "Hello"), message("user", "Bye")]
    cases = ev.load_traces(batch([span(1, 1), chat(1, 2, 1), chat(1, 3, 1, (1, 2), asked=later)]))
    assert "answers more user messages than the inputs have" in cases.notices[0]


def test_a_tools_result_comes_from_its_span_or_its_reply_if_no_model_was_sent_it():
    case = only(span(1, 1), chat(1, 2, 1, reply=[CALL]), span(1, 3, 1, (1, 2), TOOL))
    assert case.metadata["logged_trace"]["tools"][0]["result"] == "on the span"
    hosted = only(chat(1, reply=[CALL, RESULT, "Hello"])).metadata
    assert (hosted["logged"], hosted["logged_trace"]["tools"][0]["result"]) == ("Hello", "sent")


def test_credentials_in_the_content_are_in_no_case_and_no_store():
    key, password = "sk-live-9fK2mQ7xLp0aZt4Rb8Nc", "hunter2-Zq9!"
    call = CALL | {"arguments": json.dumps({"password": password})}
    history = [message("system", f"Use {key}"), message("user", f"My key is {key}."), message("assistant", call)]
    spans = [span(1, 1), chat(1, 2, 1, asked=history, reply=[CALL | {"arguments": {"api_key": "abcdef123456"}}])]
    cases = ev.load_traces(batch([*spans, chat(1, 3, 1, (1, 2), reply=f"Try postgres://me:{password}@db/x")]))
    assert cases[0].inputs[0]["content"] == "My key is [hidden]."
    assert "with a credential" in cases.notices[0]
    result = ev.Sweep(str, cases=cases, logged="prod", evaluators=[said]).run(confirm=False)
    assert result.df["said"].all()
    seen = repr(cases[0]).encode() + b"".join(
        file.read_bytes() for file in Path(".oryxnb").rglob("*") if file.is_file()
    )
    assert [secret for secret in (key, password, "abcdef123456") if secret.encode() in seen] == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "the file is empty"),
        ('{"question": "a"}\n', "no OpenTelemetry spans.*file exporter"),
        (json.dumps(batch([span(1, 1), span(1, 2, 1)])), "no OpenTelemetry GenAI span .* among 2 spans.*Instrument"),
        (json.dumps(batch([chat(1)])) + '\n\n{"resourceSpans": [{"sc', "line 3: this is not valid JSON.*last line"),
        (json.dumps(batch([{"spanId": "01"}])), "line 1: a span .*it has no 'traceId'"),
        (json.dumps(batch([chat(0)])), "its id is empty"),
        (json.dumps(batch([chat(1) | {"attributes": {"a": 1}}])), "not as OpenTelemetry writes it"),
        (json.dumps(batch([chat(1, 1, 2), span(1, 2, 1)])), "their own ancestors"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(text, problem):
    Path("t.json").write_text(text)
    with pytest.raises(ev.CaseFileError, match=f"t.json.*{problem}"):
        ev.load_traces("t.json")


def test_each_loader_points_to_the_other():
    with pytest.raises(ev.CaseFileError, match="load_traces"):
        ev.Sweep(str, cases=export([chat(1)]))
    with pytest.raises(ev.ArgumentError, match="not a int"):
        ev.load_traces(3)


def test_spans_may_be_nested_to_any_depth():
    assert only(*(span(1, n + 1, n) for n in range(3000)), chat(1, 3001, 3000)).metadata["logged"] == "Hello"


def test_a_logged_refusal_is_a_miss_and_a_cut_off_reply_is_named():
    def ended(trace, reason, *parts):
        reply = message("assistant", *parts) | {"finish_reason": reason}
        return chat(trace, more={"gen_ai.output.messages": json.dumps([reply])})

    cases = ev.load_traces(batch([ended(1, "content_filter"), ended(2, "length", "Hel"), ended(3, "stop", "Hello")]))
    result = ev.sweep(
        str, cases=cases, logged="prod", evaluators=[lambda ctx: {"ok": True}], metric="ok", confirm=False
    )
    assert result.summary()["value"][0] == pytest.approx(2 / 3)
    assert result.df[["refused", "truncated"]][:3].values.tolist() == [[True, False], [False, True], [False, False]]
