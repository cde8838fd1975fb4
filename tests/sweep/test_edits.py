"""The panel speaks of the code and the provider as they are now, and shows what an edit was."""

import threading
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect
from pydantic_evals.evaluators import LLMJudge

import oryxnb as ev
from tests.support import views
from tests.support.data import CHECKOUT
from tests.support.kernel import kernel
from tests.support.provider import asker, echo, model
from tests.support.sweeps import correct, numbers
from tests.sweep.test_panel import button
from tests.sweep.test_panel_view import ended, until

BRIEF = "You sort tickets for {team}. Answer in one word, and never guess."
KIND = BRIEF.replace("never guess", "say <unsure> if in doubt")


def changes(panel):
    return [(mark.name, mark.text) for mark in views.page(panel).select(".oryx-edit :is(del, ins)")]


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_bill_and_the_comparison_show_the_changed_words(provider, source):
    ask, prompts = asker(provider.url), {}

    def from_variable(n):
        return ask(prompts["system"].format(team="billing") + f" {n}")

    def from_file(n):
        return ask(Path("prompt.txt").read_text().format(team="billing") + f" {n}")

    def panel_with(prompt):
        prompts["system"] = prompt
        Path("prompt.txt").write_text(prompt)
        target = from_file if source == "file" else from_variable
        return ev.widget(ev.Sweep(target, cases=numbers(3), evaluators=[correct], metric="correct"))

    first = panel_with(BRIEF)
    assert changes(first) == []
    ended(first, "^Run")
    panel, edit = panel_with(KIND), [("del", "never guess"), ("ins", "say <unsure> if in doubt")]
    assert (changes(panel), len(provider.requests)) == (edit, 3)
    assert views.page(panel).select_one(".oryx-edit summary").text.endswith(" changed")
    ended(panel, "^Run")
    assert changes(panel) == []
    views.press(panel, "Compare with previous run")
    assert changes(panel) == edit


@pytest.mark.parametrize("record", [True, False])
def test_only_text_that_is_recorded_is_kept_for_the_bill(provider, record):
    ask, settings = asker(provider.url), {"login": "correct horse battery staple", "prompt": BRIEF}

    def target(n):
        return len(ask(settings["prompt"] + str(n)) + settings["login"])

    provider.answer = lambda request: "fine"
    ev.sweep(target, cases=numbers(2), record=record, confirm=False)
    settings |= {"login": "correct horse battery stable", "prompt": KIND}
    edits = ev.Sweep(target, cases=numbers(2), record=record).plan().arms[0].edits
    assert edits == ((BRIEF, KIND),) * record


@pytest.mark.parametrize("after", ["Classify each message. One word only.", "请把每张工单分到一个队列"])
def test_a_rewritten_prompt_is_never_paired_with_another_text(provider, after):
    ask, texts = asker(provider.url), {"login": "Acme support login for the tickets: correct-horse-battery"}

    def target(n):
        return texts["login"] and ask(f"{texts['prompt']} {n}")

    texts["prompt"] = before = "Acme support bot for the tickets: be brief"
    ev.sweep(target, cases=numbers(2), confirm=False)
    texts["prompt"] = after
    assert ev.Sweep(target, cases=numbers(2)).plan().arms[0].edits == ((before, after),)
    texts["login"] += "-staple"
    assert ev.Sweep(target, cases=numbers(2)).plan().arms[0].edits == ()


def test_an_edit_that_was_undone_is_no_reason():
    prompt = size = None

    def build(cases=4, **values):
        nonlocal prompt, size
        prompt, size = values["prompt"], values["size"]
        return ev.Sweep(lambda n: prompt * size + str(n), cases=numbers(cases), name="s")

    build(prompt="a", size=1).run(confirm=False)
    build(prompt="b", size=1).check()
    assert build(prompt="a", size=2).plan().arms[0].why == "size changed"
    assert build(6, prompt="a", size=1).plan().arms[0].why == "2 new or edited cases"
    build(prompt="b", size=1).run(confirm=False)
    ev.widget(build(prompt="a", size=1))
    assert build(prompt="a", size=2).plan().arms[0].why == "size changed"


@pytest.mark.parametrize("cases", [4, 30])
def test_a_later_rate_limit_or_hang_is_not_blamed_on_a_key_that_was_mended(provider, cases):
    ask = asker(provider.url)
    panel = ev.widget(ev.Sweep(lambda n: ask(n), cases=numbers(cases), retries=0, concurrency=2))
    provider.answer = lambda request: (401, {})
    assert "refused the API key" in ended(panel, "^Run")

    provider.answer = lambda request: (429, {}, {"error": {"message": "Slow down."}})
    shown = ended(panel, "^Retry")
    assert ("Slow down" in shown, "with a lower concurrency=" in shown, "API key" in shown) == (True, True, False)

    provider.answer = lambda request: (401, {})
    ended(panel, "^Retry")
    provider.answer, provider.delay = echo, lambda request: released.wait(60) and 0
    released = threading.Event()
    views.press(panel, "^Retry")
    until(panel, "waiting for an answer")
    views.press(panel, "^Stop")
    until(panel, "Stop now")
    time.sleep(0.6)  # A quicker second press is taken for a double click.
    shown = ended(panel, "^Stop now")
    released.set()
    assert ("Stopped. Calls got no answer: check" in shown, "API key" in shown) == (True, False), shown


@pytest.mark.parametrize("cases", [4, 30])
def test_a_wrong_judge_key_is_named(provider, cases):
    judge = LLMJudge(rubric="It is a number.", model=model(provider.url, key="sk-wrong-0123456789abcdef"))
    panel = ev.widget(ev.Sweep(str, cases=numbers(cases), evaluators=[judge], metric="LLMJudge"))
    ended(panel, "^Run")
    message = views.page(panel).select_one(".oryx-note-bad.oryx-message").text
    assert message.startswith("LLMJudge: The provider refused the API key")
    assert any(label.startswith("Retry") for label in views.buttons(panel))
    until(panel, "Export")
    views.press(panel, "^Label$")
    assert "Nothing can be labelled yet. The judge crashed on" in views.text(panel)


def test_the_provisional_figure_keeps_up_with_its_count():
    def double(n):
        while n in held and not Path("go").exists():
            time.sleep(0.01)
        return 2 * n

    held = {7}
    sweep = ev.Sweep(double, cases=numbers(40), evaluators=[correct], metric="correct", ignore=["exists"])
    views.press(panel := ev.widget(sweep), "^Run 40")
    until(panel, r"39 / 40 100.0% \(provisional, 39 scored\)")
    Path("go").touch()
    until(panel, "Project root")


SETUP = f"""
import sys; sys.path.append({str(CHECKOUT)!r})
import oryxnb as ev
from pydantic_evals.evaluators import LLMJudge
from tests.support.provider import model
from tests.support.views import press, text
"""


@pytest.mark.browser
def test_a_judge_whose_cell_was_edited_is_not_paid_for(lab, provider):
    judge = f"judge = LLMJudge(rubric='The reply is a short number.', model=model({provider.url!r}))"
    with lab([SETUP, judge, "ev.Sweep(str, cases=['a', 'b'], evaluators=[judge], metric='LLMJudge')"]) as nb:
        nb.run_all()
        nb.run(1)  # The same judge again is no edit.
        button(panel := nb.output(2), "Check one call").click()
        expect(panel).to_contain_text("Check ran")
        nb.edit(1, judge.replace("short", "long"))
        nb.run(1)
        button(panel, "^Run").click()
        expect(panel).to_contain_text("judge was redefined: re-run this cell")
        assert len(provider.requests) == 1

        panel = nb.run(2)
        panel.locator(".oryx-edit summary").click()
        expect(panel.locator(".oryx-edit ins")).to_have_text("long")
        nb.screenshot("edit", panel, narrow=640)
        button(panel, "^Run").click()
        expect(panel).to_contain_text("100.0%")
        assert ["long number" in str(request) for request in provider.requests] == [False, True, True]


def test_a_panel_waits_only_where_running_its_cell_would_build_another_sweep(project):
    situations = [  # The cell before, the sweep's own, the cell after, and the name that is then blamed.
        ("RULE = 'Never apologise to anyone.'", "build(f'Be kind. {RULE}')", "RULE = 'Always do.'", "RULE"),
        ("TEXTS = {'a': 'Hi.', 'b': 'Ho.'}", "build(list(TEXTS.values()))", "TEXTS['b'] = 'Ha.'", "TEXTS"),
        ("HEAT = 0.2", "build(HEAT)", "HEAT = 0.9", "HEAT"),
        ("HEAT = 0.2", "build(HEAT)", "HEAT = 0.2", None),
        ("best = 'v2'", "build(['prod', 'v2'])", "best = 'prod'", None),
        ("", "for rule in ['Never apologise to anyone.']: build(rule)", "rule = 'Always do.'", None),
    ]
    builder = """
def build(value):
    global panel
    panel = ev.widget(ev.Sweep(lambda n, given: given, cases=['a'], given=value, store=tempfile.mkdtemp(dir='.')))
"""
    with kernel(project) as running:
        running.run(SETUP + "import re, tempfile" + builder)
        for *cells, blamed in situations:
            for cell in cells:
                running.run(cell)
            shown = running.run(r"press(panel, '^Run'); print(re.findall(r'(\w+) was redefined', text(panel)))")
            assert shown == str([blamed] if blamed else []), cells


def test_a_notebooks_own_open_is_no_reason_to_call_a_result_unchecked(project):
    with kernel(project) as running:
        running.run(SETUP + "def read(name):\n    with open(name) as file:\n        return file.read()")
        assert running.run("print(ev.Sweep(read, cases=['prompt.txt']).plan().untracked)") == "()"
