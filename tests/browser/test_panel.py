import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.data import CHECKOUT
from tests.support.provider import KEY

pytestmark = pytest.mark.browser
DEMO = CHECKOUT / "oryxnb" / "_demo"
CLIPPED = """svg => {
  const frame = svg.getBoundingClientRect(), cut = box => box.left < frame.left || box.right > frame.right;
  return [...svg.querySelectorAll("text")].filter(t => cut(t.getBoundingClientRect())).map(t => t.textContent);
}"""
# Counts the demo's calls from outside the notebook's own cells.
COUNTING = """
import functools

def _counted(program):
    @functools.wraps(program)
    def counted(ticket):
        with open("calls.log", "a", encoding="utf-8") as log:
            log.write(f"{program.__name__} {ticket}\\n")
        return program(ticket)
    return counted
keywords = _counted(keywords)
"""


def button(place, name):
    return place.get_by_role("button", name=re.compile(name))


def test_the_quickstart_goes_from_bill_to_verdict_and_pays_once(lab):
    files = {name: (DEMO / name).read_text("utf-8") for name in ("tickets.csv", "programs.py")}
    files["programs.py"] += COUNTING
    with lab(DEMO / "quickstart.ipynb", files=files) as nb:
        log, panel = nb.folder / "calls.log", nb.output(5)
        nb.run_all()
        expect(button(panel, "Run 288 calls")).to_be_visible()
        assert not log.exists()
        assert not (nb.folder / ".oryxnb").exists()

        button(panel, "Check one call").click()
        expect(button(panel, "Run 287 calls")).to_be_visible()
        expect(panel).to_contain_text("queue: billing")
        assert len(log.read_text().splitlines()) == 1
        nb.screenshot("bill", panel)

        button(panel, "Run 287 calls").dblclick()
        expect(panel).to_contain_text("provisional")
        button(panel, "Stop").click()
        expect(panel).to_contain_text("the bill holds the rest")
        assert 1 < len(log.read_text().splitlines()) < 96
        nb.page.wait_for_timeout(600)
        button(panel, r"Run \d+ calls").click()
        expect(panel).to_contain_text("Against keywords on routed correctly, nearest is better")
        expect(panel.locator("svg.marks")).to_contain_text("budget 10%")
        made = log.read_text().splitlines()
        assert len(made) == len(set(made)) == 96
        assert panel.locator("svg.marks").evaluate(CLIPPED) == []
        nb.screenshot("verdict", panel)
        saved = nb.save().cells[5].outputs[0].data["text/html"]
        assert "nearest is better" in saved
        assert "<svg" in saved

        nb.restart()
        nb.run_all()
        expect(panel.locator("svg.marks")).to_contain_text("budget 10%")
        expect(panel).to_contain_text("288 calls stored")
        expect(button(panel, "^Run")).to_have_count(0)
        assert log.read_text().splitlines() == made


EDITABLE = [
    "import oryxnb as ev\nPROMPT = 'v1'\ncases = [{'n': n, 'expected': ['even', 'odd'][n % 2]} for n in range(30)]",
    "def parity(inputs):\n    return 'even' if PROMPT == 'v1' or inputs['n'] % 2 == 0 else 'odd'",
    "def correct(ctx):\n    return ctx.output == ctx.expected_output",
    "sweep = ev.Sweep(parity, cases=cases, evaluators=[correct], metric=ev.Metric('accuracy', 'correct'))\nsweep",
    "result = sweep.run()\nprint('got', len(result.df))",
    "PROMPT = 'v2'",
]


def test_a_click_approves_one_bill_and_an_edit_leads_to_a_comparison(lab):
    with lab(EDITABLE) as nb:
        panel, asking = nb.output(3), nb.output(4)
        nb.run_all()
        expect(asking).to_contain_text("Not run yet: 30 calls, cost unknown. Press Run above")
        expect(asking).not_to_contain_text("Traceback")
        button(asking, "Run 30 calls").click()
        expect(panel).to_contain_text("default scores 50.0%")
        expect(nb.run(4)).to_contain_text("got 30")

        nb.edit(2, EDITABLE[2].replace("ctx.output", "ctx.output.strip()"))
        nb.run(2)
        nb.run(3)
        nb.run(5)
        button(panel, r"Re-score \(no model calls\)").click()
        expect(panel).to_contain_text("The bill has changed since it was drawn, so nothing was spent")
        expect(panel).to_contain_text("PROMPT changed")

        nb.edit(1, EDITABLE[1].replace("'odd'", "'odd' + ''"))
        nb.run(1)
        button(panel, "Run 30 calls").click()
        expect(panel).to_contain_text("parity was redefined: re-run this cell")
        expect(button(panel, "Run 30 calls")).to_be_disabled()

        nb.run(3)
        button(panel, "Run 30 calls").click()
        expect(panel.locator("svg.marks", has_text="accuracy over runs")).to_contain_text("first run")
        button(panel, "Compare with previous run").click()
        expect(panel).to_contain_text("Against before on accuracy, after is better (+50.0 points)")
        expect(panel).to_contain_text("Scorers that differ: correct")
        expect(panel.locator("svg.marks", has_text="difference from before")).to_be_visible()
        nb.screenshot("compare", panel)
        panel.get_by_role("tab", name="Side by side").click()
        expect(button(panel, "Improvements 15")).to_be_visible()
        button(panel, "Show this run alone").click()
        expect(panel).to_contain_text("default scores 100.0%")


def agent_cells(url, name, key):
    return [
        f"""
import oryxnb as ev
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

model = OpenAIChatModel({name!r}, provider=OpenAIProvider(base_url={url!r}, api_key={key!r}))
agent = Agent(model, model_settings={{"max_tokens": 24, "temperature": 0}})
PROMPTS = {{"plain": "Answer the question.", "terse": "Answer with one word."}}
capitals = {{"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Egypt": "Cairo"}}
rows = [{{"name": k, "q": f"What is the capital of {{k}}?", "expected": v}} for k, v in capitals.items()]

async def ask(question, prompt):
    return (await agent.run(question, instructions=PROMPTS[prompt])).output

def correct(ctx):
    return ctx.expected_output in ctx.output

options = dict(cases=ev.load_cases(rows, inputs="q"), evaluators=[correct], prompt=list(PROMPTS), concurrency=2)
ev.Sweep(ask, metric=ev.Metric("accuracy", "correct"), **options)
""",
        """
result = ev.sweep(ask, repeats=2, confirm=False, **options)
print(result.new_calls, "new,", result.cached_calls, "stored,", result.df["error"].notna().sum(), "errors")
print("tokens:", (result.df["input_tokens"] > 0).all(), result.df[["arm", "output", "correct"]].to_csv())
""",
    ]


@pytest.mark.parametrize("real", [False, True], ids=["the tests' server", "a real model"])
def test_an_agent_runs_from_the_buttons_and_from_a_cell_in_one_kernel(lab, provider, real):
    if real and not os.environ.get("ORYXNB_TEST_BASE_URL"):
        pytest.skip("ORYXNB_TEST_BASE_URL does not name an OpenAI-protocol server")
    url = os.environ["ORYXNB_TEST_BASE_URL"] if real else provider.url
    with lab(agent_cells(url, os.environ.get("ORYXNB_TEST_MODEL", "local") if real else "gpt-4o-mini", KEY)) as nb:
        panel = nb.run(0)
        button(panel, "Check one call").click()
        button(panel, "Run 7 calls").click()
        expect(panel).to_contain_text("4 cases (4 scored)")
        printed = nb.run(1)
        expect(printed).to_contain_text("8 new, 8 stored, 0 errors")
        expect(printed).to_contain_text("tokens: True")
        print(panel.inner_text(), printed.inner_text())
    assert len(provider.requests) == (0 if real else 16)


SLOW = """
import random, time
import oryxnb as ev

def target(inputs, side):
    time.sleep(3600 if inputs["n"] == 3 and side == "b" and not RELEASED else 0)
    return inputs["n"]

async def judge(ctx):
    return random.random() < 0.5

RELEASED = False
options = dict(evaluators=[judge], metric=ev.Metric("good", "judge"), side=["a", "b"], ignore=["RELEASED"])
ev.Sweep(target, cases=[{"n": n} for n in range(12)], cost_per_call=0.01, **options)
"""


def test_a_second_stop_abandons_a_hung_call_and_the_probe_has_its_own_bill(lab):
    with lab([SLOW, "RELEASED = True"], app="notebook") as nb:
        panel = nb.run(0)
        button(panel, r"Run 24 calls \+ 24 judge calls, cost unknown").click()
        expect(panel).to_contain_text("23 of 24 done")
        nb.screenshot("running", panel)
        button(panel, "^Stop$").click()
        nb.page.wait_for_timeout(700)
        button(panel, "Stop now").click()
        expect(panel).to_contain_text("The run is incomplete: 23 of 24 calls made")
        nb.run(1)
        nb.page.wait_for_timeout(700)
        button(panel, r"Run 1 call \+ 1 judge call").click()

        button(panel, "Probe the judge's noise").click()
        expect(panel).to_contain_text("10 stored outputs, 5 times each")
        button(panel, "Run 50 judge calls").click()
        expect(panel).to_contain_text("Noise of judge: 10 outputs, each judged 5 times")
        expect(panel.get_by_role("tab", name="Label")).to_be_visible()
        nb.screenshot("probe", panel)
