"""Conversations, simulated users, and the requests that a role sets apart from the arm's."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic_ai import Agent
from pydantic_evals.evaluators import MaxModelRequests, MaxToolCalls

import oryxnb as ev
from tests.support.provider import KEY, PRICE, asker, model
from tests.support.replies import Cut
from tests.support.sweeps import edited, numbers

USER_PRICE = 0.0075  # Of gpt-4o, for the tokens that every answer reports.


def shout(messages):
    return messages[-1]["content"].upper()


def contents(messages):
    return [message["content"] for message in messages]


def test_a_scripted_user_speaks_first_until_its_script_or_the_turns_end():
    assert ev.converse(shout, ["a"]) == [{"role": "user", "content": "a"}, {"role": "assistant", "content": "A"}]
    assert contents(ev.converse(shout, ["a", "b", "c"], max_turns=2)) == ["a", "A", "b", "B"]
    assert len(ev.converse(shout, lambda messages: "more")) == 12
    assert ev.converse(shout, lambda messages: None) == []


def test_a_speaker_that_changes_its_messages_changes_nothing_else():
    def tool_loop(messages):
        messages[0]["content"] = "changed"
        messages.append({"role": "tool", "content": "private"})
        return "done"

    assert contents(ev.converse(tool_loop, ["a", "b"])) == ["a", "done", "b", "done"]


async def shout_async(messages):
    return shout(messages)


@pytest.mark.parametrize("agent", [shout, shout_async, lambda messages: shout_async(messages)])
def test_async_code_may_mix_both_kinds(agent):
    assert contents(asyncio.run(ev.converse_async(agent, ["a", "b"]))) == ["a", "A", "b", "B"]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ev.converse(shout, "hello"), "a list of texts"),
        (lambda: ev.converse(shout, []), "a list of texts"),
        (lambda: ev.converse(shout, [{"role": "user"}]), "a list of texts"),
        (lambda: ev.converse("agent", ["a"]), "The agent is a function"),
        (lambda: ev.converse(shout, ["a"], max_turns=0), "max_turns="),
        (lambda: ev.converse(lambda messages: None, ["a"]), "The agent returned None"),
        (lambda: ev.converse(shout_async, ["a"]), "converse_async"),
        (lambda: ev.simulated_user({"goal": "a"}, model="test"), "goal as text"),
        (lambda: ev.simulated_user("a", model=print), "model="),
        (lambda: ev.role(""), "a name such as 'user'"),
        (lambda: ev.role("world")(shout_async), "not callable"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises(TypeError, match=message):
        attempt()


def play(provider, *lines):
    """Have gpt-4o play the user with these lines, and any other model echo."""

    def answer(request):
        if request["model"] != "gpt-4o":
            return f"Noted: {request['messages'][-1]['content']}"
        return lines[sum(message["role"] == "assistant" for message in request["messages"])]

    provider.answer = answer
    return ev.simulated_user("Get a refund.", model=model(provider.url, "gpt-4o"), persona="In a hurry.")


def chatting(provider, user):
    ask = asker(provider.url)
    return lambda n: ev.converse(lambda messages: ask(f"{n} {messages[-1]['content']}"), user)


def test_the_simulated_user_is_told_its_goal_and_sees_the_sides_changed(provider):
    assert contents(ev.converse(shout, play(provider, "refund", "order 17", "[END]"))) == [
        "refund",
        "REFUND",
        "order 17",
        "ORDER 17",
    ]
    system, _, *rest = provider.requests[-1]["messages"]
    assert [(message["role"], message["content"]) for message in rest[:2]] == [
        ("assistant", "refund"),
        ("user", "REFUND"),
    ]
    # Stored conversations are keyed without this text, so an edit to it needs a new hash version.
    assert system["content"].endswith(
        "write [END] and nothing else.\n\nWho you are: In a hurry.\n\nYour goal: Get a refund."
    )
    assert len(system["content"]) == 414


def test_last_words_reach_the_agent_and_silence_is_an_error(provider):
    async def in_a_kernel(user):
        return ev.converse(shout, user)

    assert contents(asyncio.run(in_a_kernel(play(provider, "yes [END]")))) == ["yes", "YES"]
    assert len(provider.requests) == 1
    with pytest.raises(RuntimeError, match="before it began"):
        ev.converse(shout, play(provider, "[END]"))
    with pytest.raises(RuntimeError, match="The simulated user gave no usable reply"):
        ev.converse(shout, play(provider, "", "", ""))


@pytest.mark.parametrize("is_async", [False, True])
def test_the_user_is_paid_for_and_is_no_part_of_the_arm(is_async, provider):
    user, ask = play(provider, "refund", Cut("order 17"), "[END]"), asker(provider.url)

    async def chat_async(n):
        return await ev.converse_async(lambda messages: ask(messages[-1]["content"]), user)

    target = chat_async if is_async else chatting(provider, user)
    sweep = ev.Sweep(target, cases=numbers(3), evaluators=[MaxModelRequests(2)])
    whole = 2 * PRICE + 3 * USER_PRICE
    assert sweep.check().cost == pytest.approx(whole)
    assert sweep.plan().cost == pytest.approx(2 * whole)
    result = sweep.run(confirm=False)
    row = result.df.iloc[0]
    assert (row["cost"], row["cost_user"], result.spent) == pytest.approx((2 * PRICE, 3 * USER_PRICE, 2 * whole))
    assert (row["input_tokens"], row["requests"], row["MaxModelRequests"], row["truncated"]) == (2000, 2, True, False)
    requests = result.requests.query("case_name == 'c0'")
    assert requests["role"].tolist() == ["user", None, "user", None, "user"]
    assert requests["served_model"].tolist()[:2] == ["gpt-4o", "gpt-4o-mini"]
    assert "Step 1: gpt-4o, as user" in str(result.transcript("c0"))
    assert "Usage, stored: 1 call, 5,000 input tokens" in str(result.verdict())
    assert len(provider.requests) == 15


def test_a_conversation_is_replayed_checked_and_repriced(provider):
    target = chatting(provider, play(provider, "refund", "[END]"))
    options = {"cases": numbers(2), "name": "chat", "confirm": False}
    first = ev.sweep(target, **options).df
    again = ev.sweep(edited(target), **options, verify=True)
    assert (again.df["cost_user"].tolist(), again.spent) == (first["cost_user"].tolist(), 0)
    repriced = ev.sweep(target, **options, prices={"gpt-4o": (1, 0)}, verify=True).df.iloc[0]
    assert (repriced["cost"], repriced["cost_user"]) == pytest.approx((PRICE, 0.002))
    assert len(provider.requests) == 6


def test_the_user_counts_against_the_cap(provider):
    target = chatting(provider, play(provider, "refund", "[END]"))
    result = ev.sweep(target, cases=numbers(20), max_cost=0.05, confirm=False)
    paid = sum(USER_PRICE if request["model"] == "gpt-4o" else PRICE for request in provider.requests)
    assert result.spent == pytest.approx(paid)
    assert 0.03 < paid <= 0.05


def test_a_user_with_no_price_leaves_the_arms_cost_known(provider):
    user = ev.simulated_user("Get a refund.", model=model(provider.url, "house-model"))
    ask = asker(provider.url)
    result = ev.sweep(lambda n: ev.converse(ask, user, max_turns=1), cases=numbers(1), confirm=False)
    assert (result.df["cost"][0], result.spent) == (pytest.approx(PRICE), None)
    assert result.df["cost_user"].isna().all()


def test_an_agent_that_shows_no_request_has_no_cost_and_no_known_tool_calls(provider):
    user = play(provider, "refund", "[END]")
    result = ev.sweep(lambda n: ev.converse(shout, user), cases=numbers(1), evaluators=[MaxToolCalls(0)], confirm=False)
    assert result.spent == pytest.approx(2 * USER_PRICE)
    assert {"cost", "MaxToolCalls"}.isdisjoint(result.df.dropna(axis=1))


def test_a_new_server_or_goal_makes_conversations_due(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def by_name(n):
        return ev.converse(shout, ev.simulated_user("Say hello.", model="openai:gpt-4o-mini"), max_turns=1)

    def given(n, user):
        return ev.converse(shout, user, max_turns=1)

    def with_goal(goal):
        return ev.Sweep(
            given, cases=numbers(1), arms={"a": {"user": ev.simulated_user(goal, model=model(provider.url))}}
        )

    for sweep in (ev.Sweep(by_name, cases=numbers(1)), with_goal("Say hello.")):
        sweep.run(confirm=False)
        assert (sweep.plan().new_calls, sweep.plan().to_check) == (0, 0)
    assert [with_goal(goal).plan().new_calls for goal in ("Say hello.", "Say goodbye.")] == [0, 1]
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Route: other")
    assert ev.Sweep(by_name, cases=numbers(1)).plan().new_calls == 1


def now() -> str:
    return "noon"


def test_a_role_follows_threads_and_takes_its_time_and_tool_calls_with_it(provider):
    ask, helper = asker(provider.url), Agent(model(provider.url), tools=[now])
    tool = {"name": "now", "arguments": {}}
    provider.answer = lambda request: tool if "clock" in json.dumps(request["messages"][-1]) else "Done."

    def target(n):
        start = time.perf_counter()
        with ev.role("world"), ThreadPoolExecutor(1) as pool:
            pool.submit(ask, "clock").result()
            (thread := threading.Thread(target=ask, args=["other"])).start()
            thread.join()
            helper.run_sync("clock")
            time.sleep(0.5)
        in_role = time.perf_counter() - start
        ask("own")
        return {"whole": time.perf_counter() - start, "in_role": in_role}

    row = ev.sweep(target, cases=numbers(1), evaluators=[MaxToolCalls(0)], confirm=False).df.iloc[0]
    assert (row["cost"], row["cost_world"]) == pytest.approx((PRICE, 4 * PRICE))
    assert row["MaxToolCalls"]
    assert "trace_tool_calls" not in row
    assert row["task_duration_s"] == pytest.approx(row["output_whole"] - row["output_in_role"], abs=0.25)


def test_a_call_that_used_no_role_spent_nothing_on_it(provider):
    ask = asker(provider.url)

    def target(n):
        with ev.role("world"):
            n and ask("world")
        return ask("own")

    assert ev.sweep(target, cases=numbers(2), confirm=False).df["cost_world"].tolist() == pytest.approx([0, PRICE])
