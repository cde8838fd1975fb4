"""notebooks/agent.ipynb, on the real OpenAI Agents SDK."""

import json
import re

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from tests.support.notebooks import eval_cell
from tests.support.provider import KEY, PRICE

USER_PRICE = 0.0075


def customer_and_agent(request):
    """The customer asks, gives the number, and leaves. The agent looks an order up only if it is told to."""
    system, *messages = request["messages"]
    if request["model"] == "gpt-4o":
        order = re.search(r"order (\d+)", system["content"])[1]
        return ["I want a refund.", f"It is order {order}.", "[END]"][len(messages) // 2]
    if not (order := re.search(r"order (\d+)", json.dumps(messages))):
        return "Which order is it?"
    last = messages[-1]["content"]
    if last in ("refunded", "delivered"):
        return f"Your order was {last}."
    name = "lookup" if "Look up" in system["content"] and messages[-1]["role"] == "user" else "refund"
    return {"name": name, "arguments": {"order": int(order[1])}, "id": name}


def test_it_goes_from_the_app_to_a_verdict_and_its_failures(provider, executed):
    provider.answer = customer_and_agent
    more = ["print(result.verdict().conclusion, result.spent, sweep.run(confirm=False).spent, sep='\\n')"]
    cells = executed("notebooks/agent.ipynb", more).cells

    conclusion, spent, spent_again = cells[-1].outputs[0].text.splitlines()
    assert "strict is better than prod by 33.3 points" in conclusion
    by_agent, by_user = 24 * 3 + 16 * 4 + 8 * 3, 48 * 3
    assert len(provider.requests) == by_agent + by_user
    assert (float(spent), float(spent_again)) == (pytest.approx(by_agent * PRICE + by_user * USER_PRICE), 0)

    viewer = next(cell for cell in cells if cell.source == "result.side_by_side()")
    case = BeautifulSoup(viewer.outputs[0].data["text/html"], "html.parser").select_one(".oryx-case")
    prod, strict = (" ".join(turn.get_text(" ").split()) for turn in case.select(".oryx-turn-fork"))
    assert prod.startswith('assistant first differs from strict here 2 requests, $0.90 per 1,000 turns calls refund({"')
    assert re.search(r'calls lookup\({"order": \d+}\) Your order was delivered', strict)

    assert len(eval_cell(cells).source.splitlines()) < 20


APP = """
from openai import OpenAI
import oryxnb as ev
create = OpenAI(base_url={url!r}, api_key={key!r}).chat.completions.create
PROMPTS = {{"prod": "Be kind.", "strict": "Look up the order."}}

def support(messages, prompt):
    messages = [{{"role": "system", "content": PROMPTS[prompt]}}, *messages]
    while (reply := create(model="gpt-4o-mini", messages=messages).choices[0].message).tool_calls:
        result = "refunded" if reply.tool_calls[0].function.name == "refund" else "delivered"
        messages += [reply, {{"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": result}}]
    return reply.content

def chat(inputs, prompt):
    return ev.converse(lambda messages: support(messages, prompt), ["I want a <b>refund</b>.", inputs["then"]])

def no_refund(ctx):
    return all(call.name != "refund" for call in ev.tool_calls(ctx))

cases = [{{"name": "late", "then": "It is order 17."}}]
sweep = ev.Sweep(chat, cases=cases, evaluators=[no_refund], metric="no_refund", baseline="prod", prompt=list(PROMPTS))
result = sweep.run(confirm=False)
"""


@pytest.mark.browser
def test_turns_show_their_tool_calls_in_jupyterlab_and_in_the_saved_notebook(lab, provider):
    def shows_turns(view):
        expect(view.locator(".oryx-turn-fork .oryx-turn-call")).to_have_text(
            [re.compile("refund"), re.compile("lookup")]
        )
        expect(view.locator(".oryx-turn").first).to_contain_text("I want a <b>refund</b>.")

    provider.answer = customer_and_agent
    with lab([APP.format(url=provider.url, key=KEY), "result.side_by_side()"]) as notebook:
        notebook.run(0)
        shows_turns(view := notebook.run(1))
        notebook.screenshot("conversation", view, narrow=620)
        view.get_by_text("Transcript, 3 steps").first.click()
        expect(view).to_contain_text("result of refund")
        notebook.saved_html(1, "first differs")
        notebook.reload()
        shows_turns(notebook.output(1).locator(".oryx-case:visible"))
