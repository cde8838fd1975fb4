import json

import pytest
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.test import TestModel

import oryxnb as ev
from oryxnb import checks as c
from tests.checks.test_rules import found
from tests.support.sweeps import numbers

SEARCH = c.tool_call("search", ["query"], ["page"], {"query": "string", "limit": int})


def nested(name, args):
    return {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}


FORMS = {
    "args": lambda name, args: {"name": name, "args": args},
    "arguments": lambda name, args: {"name": name, "arguments": json.dumps(args)},
    "text": lambda name, args: json.dumps({"name": name, "args": args}),
    "nested": nested,
    "message": lambda name, args: ChatCompletionMessage(role="assistant", tool_calls=[nested(name, args)]),
    "content block": lambda name, args: {"content": [{"type": "tool_use", "name": name, "input": args}]},
    "part": ToolCallPart,
    "response": lambda name, args: ModelResponse([TextPart("ok"), ToolCallPart(name, json.dumps(args))]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_call_is_checked_alike(form):
    call = FORMS[form]
    assert found(call("search", {"query": "a", "page": 1, "limit": 2}), SEARCH) == []
    assert found(call("find", {"query": "a"}), SEARCH) == [("tool_call_mismatch", "name")]
    assert found(call("search", {"limit": True, "x": 1}), SEARCH) == [
        ("missing_field", "args.query"),
        ("invalid_type", "args.limit"),
        ("schema_violation", "args.x"),
    ]


@pytest.mark.parametrize(
    ("output", "failure"),
    [
        ("I would search.", ("tool_call_mismatch", "$")),
        ([], ("tool_call_mismatch", "$")),
        (ToolReturnPart("search", "done"), ("tool_call_mismatch", "$")),
        ({"name": "search", "arguments": "{oops"}, ("invalid_json", "args")),
        ({"name": "search", "arguments": "[1]"}, ("invalid_type", "args")),
        ({"name": "search", "args": {"query": None}}, ("missing_field", "args.query")),
    ],
)
def test_what_is_not_a_good_call_fails_once(output, failure):
    assert found(output, SEARCH) == [failure]


def test_extra_arguments_pass_when_allowed_or_when_none_are_described():
    call = {"name": "search", "args": {"query": "a", "x": 1}}
    assert found(call, c.tool_call("search", ["query"], allow_extra_args=True)) == []
    assert found(call, c.tool_call(name="search")) == []
    assert len(found(call, c.tool_call("search", allowed_args=[]))) == 2


def test_tool_call_needs_its_tool_among_the_calls_and_one_of_tools_allows_no_other():
    calls = [{"name": "search", "args": {"query": "a"}}, {"name": "delete"}]
    assert found(calls, SEARCH) == []
    assert found(calls, c.one_of_tools([SEARCH, "delete"])) == []
    assert found(calls, c.one_of_tools(SEARCH, "open")) == [("tool_call_mismatch", "name")]
    delete = {"name": "delete", "required_args": ["id"]}
    assert found(calls, c.one_of_tools(["search", delete])) == [("missing_field", "args.id")]


def search(query: str) -> str:
    return query


def test_an_agents_tool_calls_are_read_from_its_trace():
    class Person(BaseModel):
        name: str

    async def target(n, tools):
        return (await Agent(TestModel(call_tools=tools), tools=[search], output_type=Person).run("hi")).output

    evaluators = [SEARCH, c.one_of_tools(["search"]), c.tool_call("search", ["page"], name="paged")]
    sweep = ev.Sweep(target, cases=numbers(1), evaluators=evaluators, tools=ev.named(used="all", unused=[]))
    for result in (sweep.run(confirm=False), sweep.run(confirm=False, rescore=True)):
        scores = result.df[["tool_call.search", "one_of_tools", "paged"]]
        assert scores.to_numpy().tolist() == [[True, True, False], [False, False, False]]


def test_outside_a_sweep_they_are_read_from_the_spans():
    verdicts = []

    def as_in_a_dataset(ctx):
        verdicts.append(SEARCH.evaluate(ctx).value and ctx.span_tree is not None)

    async def target(n):
        return (await Agent(TestModel(), tools=[search]).run("hi")).output

    ev.sweep(target, cases=numbers(1), evaluators=[as_in_a_dataset], confirm=False)
    assert verdicts == [True]
