"""Every setting of an agent, a model or a tool is in the key, but those that cannot change an answer."""

from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, Tool
from pydantic_ai.capabilities import Hooks, ToolSearch
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.toolsets import FunctionToolset

import oryxnb as ev
from oryxnb._fingerprint import agents, fingerprint
from tests.support.provider import KEY
from tests.support.sweeps import numbers

UNUSED = "http://127.0.0.1:9/v1"


def search(query: str) -> str:
    return query


def refuse(ctx, query):
    raise ValueError(query)


def agent(model=None, **settings):
    return Agent(model or TestModel(), **settings)


def openai_model(**settings):
    return OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=UNUSED, api_key=KEY), **settings)


def by_schema(kind):
    return Tool.from_schema(search, "search", None, {"type": "object", "properties": {"query": {"type": kind}}})


def of(value):
    return fingerprint(str, params={"value": value}, ignore=(), root=Path())


def test_agents_that_differ_in_one_setting_all_have_different_keys():
    variants = [
        agent(),
        agent(end_strategy="exhaustive"),
        agent(tool_timeout=3),
        agent(validation_context={"strict": True}),
        agent(metadata={"tenant": "a"}),
        agent(capabilities=[ToolSearch(max_results=2)]),
        agent(capabilities=[Hooks(before_run=search)]),
        agent(capabilities=[Hooks(before_run=refuse)]),
        agent(TestModel(call_tools=[])),
        agent(openai_model()),
        agent(openai_model(profile={"supports_json_schema_output": False})),
        agent(FunctionModel(search)),
        agent(FunctionModel(search, profile={"supports_tools": False})),
        agent(FallbackModel(TestModel())),
        agent(FallbackModel(TestModel(), fallback_on=(ValueError,))),
        agent(FallbackModel(TestModel(), fallback_on=(KeyError,))),
        agent(tools=[search]),
        agent(tools=[Tool(search, defer_loading=True)]),
        agent(tools=[Tool(search, args_validator=refuse)]),
        agent(tools=[Tool(search, requires_approval=True)]),
        agent(tools=[by_schema("string")]),
        agent(tools=[by_schema("integer")]),
        agent(toolsets=[FunctionToolset([search])]),
        agent(toolsets=[FunctionToolset([search], timeout=3)]),
    ]
    found = [of(variant) for variant in variants]
    digests = [each.digest for each in found]
    assert [place for place, digest in enumerate(digests) if digests.count(digest) > 1] == []
    assert [gap for each in found for gap in each.unread] == []


def test_what_cannot_change_an_answer_leaves_the_key_as_it_is():
    used = agent(name="router", description="Routes.", max_concurrency=2, tools=[search])
    used.run_sync("hi")
    assert of(used).digest == of(agent(tools=[search])).digest


@pytest.mark.parametrize(
    "value",
    [agent(), TestModel(), openai_model(), FallbackModel(TestModel()), Tool(search), FunctionToolset()],
    ids=lambda value: type(value).__name__,
)
def test_the_library_keeps_each_argument_where_it_is_looked_for(value):
    kept = {name.removeprefix("_") for name in vars(value)}
    assert agents.arguments_of(type(value)).keys() - kept - agents.HARMLESS - agents.READ_INDIRECTLY == set()


def test_a_langchain_model_in_a_global_is_followed_by_its_settings(provider):
    langchain_openai = pytest.importorskip("langchain_openai")
    from langchain_core.prompts import ChatPromptTemplate

    class Reply(BaseModel):
        text: str

    def chat(**changed):
        return langchain_openai.ChatOpenAI(**{"model": "gpt-4o", "base_url": provider.url, "api_key": KEY} | changed)

    def target(n):
        return llm.invoke(str(n)).content

    llm = chat()
    sweep = ev.Sweep(target, cases=numbers(1))
    assert "Not tracked" not in str(sweep.run(confirm=False))
    llm = chat(api_key="sk-another-0123456789abcdef", tags=["nightly"])
    assert sweep.plan().new_calls == 0
    variants = [
        llm,
        chat(temperature=0.3),
        chat(model="gpt-4o-mini"),
        chat(base_url=UNUSED),
        llm.bind_tools([search]),
        llm.with_structured_output(Reply),
        ChatPromptTemplate.from_template("Be kind. {text}") | llm | search,
        ChatPromptTemplate.from_template("Be curt. {text}") | llm | search,
        ChatPromptTemplate.from_template("Be curt. {text}") | llm | (lambda reply: reply.content),
    ]
    found = [of(variant) for variant in variants]
    assert len({each.digest for each in found}) == len(variants)
    assert {gap for each in found for gap in each.unread} <= {"langchain_core", "langchain_openai"}


def test_a_private_name_that_has_moved_is_refused_with_the_fix():
    changed = agent()
    del changed._system_prompt_dynamic_functions

    def target(n):
        return changed.run_sync("Hello.").output

    with pytest.raises(ev.SetupError, match="install an earlier release of pydantic-ai"):
        ev.Sweep(target, cases=numbers(1)).plan()
