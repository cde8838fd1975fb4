"""The MCP server's tools, called in this process. test_mcp.py has the server from end to end."""

import re
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from oryxnb._cli.mcp_server import _build, _result
from oryxnb._cli.mcp_tools import Call, Memory, respond
from oryxnb._gateway.ceiling import Ceiling
from tests.support.provider import PRICE

EVAL = """
import sys
import oryxnb as ev
from tests.support.provider import asker

ask = asker(URL)

def answer(text, style):
    return ask(style + text)

def full(ctx):
    return bool(ctx.output)

rows = [{"name": f"open{n}", "text": f"question {n}", "holdout": False} for n in range(12)]
rows += [{"name": f"secret{n}", "text": f"secret {n}", "holdout": True} for n in range(12)]
options = dict(evaluators=[full], metric="full", baseline="old", style=["old", "new"], concurrency=1)
# More.
sweep = ev.Sweep(answer, cases=ev.load_cases(rows, inputs="text"), **options)
"""


@pytest.fixture
def agent(project, provider, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    async def call_here(tool, context, page, **arguments):
        call = Call(location="asking.py", tool=tool, arguments=arguments, left=agent.left, memory=agent.memory)
        with closing(Ceiling(call.left or 0.0, call.memory.floor).install()) as ceiling:
            reply = respond(call, ceiling)
        del sys.modules["asking"]
        agent.memory, agent.left = reply.memory, agent.left and agent.left - reply.used
        return _result(reply.text, is_error=reply.is_error)

    def agent(tool, edit="", **arguments):
        Path("asking.py").write_text(EVAL.replace("URL", repr(provider.url)).replace("# More.", edit))
        return anyio.run(server.call_tool, tool, arguments).content[0].text

    server = _build(SimpleNamespace(call=call_here), "asking.py")
    agent.left, agent.memory = 1.0, Memory()
    return agent


def test_the_tools_that_read_follow_a_run_and_name_no_held_out_case(agent):
    assert "Due: 24 calls" in agent("plan")
    agent("run")
    agent("run_holdout")
    expected = {
        "failures": "new: 0 failures on full",
        "verdict": "On the holdout, new against old is not settled",
        "history": "Version 1 (last run): first run.",
        "probe_judge": "never changed its answer",
    }
    for tool, said in expected.items():
        reply = agent(tool)
        assert (said in reply, "secret" in reply) == (True, False), reply


def test_a_run_stops_once_it_learns_that_it_cannot_finish_and_then_names_a_limit_that_fits(agent, provider):
    agent.left, edit = 60.5 * PRICE, "options['repeats'] = 10"
    assert "At the prices seen, the rest costs" in agent("run", edit)
    assert len(provider.requests) == 5
    assert "Not run: 240 calls" in agent("run_holdout", edit, arm="new")
    limit = int(re.search(r"limit=(\d+) fits", agent("run", edit))[1])
    assert len(provider.requests) == 5
    assert "Not run" in agent("run", edit, limit=limit + 1)
    assert "incomplete" not in agent("run", edit, limit=limit)
    assert agent.left >= 0


def test_an_estimate_that_replay_makes_too_high_does_not_refuse_a_run(agent, provider):
    agent.left = 100 * PRICE
    agent("run")
    agent.left = PRICE
    assert "100.0% against 100.0%" in agent("run", "def answer(text, style):\n    return ask(style + text).upper()")
    assert len(provider.requests) == 24


@pytest.mark.parametrize("tool", ["run", "check"])
def test_a_loop_is_named_and_leaves_money_to_fix_it(agent, tool):
    agent.left = 60 * PRICE
    assert "may be in a loop" in agent(tool, "def answer(text, style):\n    while True:\n        ask(text)")
    assert agent.left > 29 * PRICE
    assert "incomplete" not in agent("run", limit=4)


def test_after_a_huge_reply_a_request_is_sent_if_as_large_a_one_fits_or_if_it_is_bounded(agent, provider):
    agent("check")
    last_cost = agent.memory.floor.last_cost
    (model,) = last_cost
    agent.left, last_cost[model] = 0.08, 0.06
    assert "Check ran" in agent("check")
    agent.left, last_cost[model] = 0.04, 0.06
    assert "give the request a max_tokens" in agent("check")
    assert len(provider.requests) == 2
    edit = "def answer(text, style):\n    return ask(style + text, max_tokens=500)"
    assert "Check ran" in agent("check", edit)
    assert "100.0% against 100.0%" in agent("run", edit)


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_request_with_no_answer_counts_at_what_is_known_of_its_price(agent, provider, is_restarted):
    agent("run", limit=1)
    if is_restarted:
        agent.memory = Memory()
    provider.answer, before = lambda request: 1 / 0, agent.left  # The provider drops the connection.
    edit = "options |= dict(retries=0, style=['old', 'newer'])"
    agent("run", edit, limit=1)
    assert before - agent.left == pytest.approx(PRICE)


def test_a_holdout_run_that_stops_on_errors_says_so_and_resumes_the_same_use(agent, provider):
    answer, provider.answer = provider.answer, lambda request: (400, {})
    stopped = agent("run_holdout", arm="new")
    assert ("too many calls ended in an error" in stopped, "resumes the same use" in stopped) == (True, True)
    provider.answer = answer
    resumed = agent("run_holdout", arm="new")
    assert ("has been used once" in resumed, "resumes" in resumed, "secret" in stopped) == (True, False, False)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ("rows[12] |= dict(holdout=False, text='changed')", "now exposes 1 held-out case"),
        ("rows[12] |= dict(holdout=False, name='renamed')", "now exposes 1 held-out case"),
        ("assert not rows, rows[12]", "assert not rows, rows[12]\nAssertionError. Its message may quote"),
        ("sys.exit(rows[12])", "SystemExit. Its message may quote"),
        ("missing", "name 'missing' is not defined"),
        ("options['repeats'] = 0", "repeats"),
    ],
)
def test_an_edit_does_not_bring_a_held_out_case_into_a_reply(agent, edit, said):
    agent("plan")
    reply = agent("run", edit)
    assert (said in reply, "secret" in reply) == (True, False), reply


def test_a_held_out_case_cannot_be_checked(agent, provider):
    assert ("is held out" in agent("check", case="secret1"), provider.requests) == (True, [])


def test_without_a_total_a_new_evaluator_is_run_and_paying_for_the_import_is_not_advised(agent, provider):
    agent("run", limit=2)
    agent.left = None
    assert "0.0% against 0.0%" in agent(
        "run", "def full(ctx):\n    return False\noptions['evaluators'] = [full]", limit=2
    )
    reply = agent("check", "ask('the corpus')")
    assert ("held back" in reply, "call check" in reply, len(provider.requests)) == (True, False, 4)
