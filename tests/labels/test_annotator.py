import json

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

SWEEP = """
import oryxnb as ev
from pydantic_evals.evaluators import EvaluationReason

def reply(inputs, tone):
    kind = inputs["n"] % (2 if tone == "brusque" else 5)
    return f"{'Please wait' if kind else 'Wait'} {inputs['n'] + len(tone)} days."

def polite(ctx):
    return EvaluationReason(ctx.output.startswith("Please") or "7" in ctx.output, "I looked for courtesy.")

polite.rubric = "The reply is courteous."
cases = [{"n": n} for n in range(40)]
metric = ev.Metric("politeness", "polite")
result = ev.sweep(reply, cases=cases, evaluators=[polite], metric=metric, tone=["brusque", "warm"], confirm=False)
result
"""
ESSAYS = """
import pandas as pd
essays = pd.DataFrame([
    {"arm": arm, "case_name": n, "input": [{"role": "user", "content": f"Write essay {n}."}], "stars": 3,
     "output": "\\n".join(f"Line {line} of essay {n}, {words}." for line in range(28))}
    for n in range(4) for arm, words in (("a", "in **plain** words"), ("b", "in rather more words than it needs"))
])
graded = ev.EvalResult(essays, metric=ev.Metric("quality", "stars", scale=(1, 5)))
graded.annotate()
"""


def lines(nb, name):
    return [json.loads(line) for line in (nb.folder / "labels" / f"{name}_human.jsonl").read_text().splitlines()]


def answer(nb, view, key):
    """Press a key, and wait for the next output."""
    item = view.get_by_role("region", name="What to label")
    turn = item.get_attribute("data-key")
    nb.page.keyboard.press(key)
    expect(item).not_to_have_attribute("data-key", turn)


def write_note(nb, text):
    nb.page.keyboard.press("/")
    nb.page.keyboard.type(text)
    nb.page.keyboard.press("Enter")


def passes_and_failures(nb):
    view = nb.run(0)
    view.get_by_role("tab", name="Label").click()
    output, note = view.locator(".oryx-output"), view.get_by_label("Note", exact=True)
    expect(view).to_contain_text("The reply is courteous.")
    assert "I looked for" not in view.inner_html()

    # The click on the tab is enough for the keys. A note outlives a failure to save.
    expect(view.get_by_role("region", name="What to label")).to_be_focused()
    (nb.folder / "labels").write_text("in the way")
    write_note(nb, "just fine, pass")
    nb.page.keyboard.press("p")
    expect(view).to_contain_text("The label was not saved")
    expect(note).to_have_value("just fine, pass")
    (nb.folder / "labels").unlink()
    answer(nb, view, "p" if "Please" in output.inner_text() else "f")
    assert [line["note"] for line in lines(nb, "polite")] == ["just fine, pass"]
    expect(note).to_have_value("")
    expect(view).to_contain_text("I looked for courtesy.")
    answer(nb, view, "u")
    expect(note).to_have_value("just fine, pass")

    for _ in range(24):
        answer(nb, view, "p" if "Please" in output.inner_text() else "f")
    upcoming = output.inner_text()
    answer(nb, view, "s")
    expect(view).not_to_contain_text("I looked for")
    answer(nb, view, "u")
    expect(output).to_have_text(upcoming)
    nb.page.keyboard.press("a")
    expect(view).to_contain_text("The judge passes all of what you pass")
    nb.screenshot("annotator", view)
    view.get_by_role("tab", name="Verdict").click()
    expect(view).to_contain_text("The judge of politeness against 24 labels")
    nb.screenshot("corrected", view)
    return upcoming


def grades_and_pairs(nb):
    nb.page.set_viewport_size({"width": 1100, "height": 700})
    view = nb.run(2)
    item = view.get_by_role("region", name="What to label")
    item.click()
    assert view.bounding_box()["height"] < 600
    assert item.evaluate("node => (node.scrollTop = 100, node.scrollTop)") == 100
    answer(nb, view, "4")
    assert (item.evaluate("node => node.scrollTop"), lines(nb, "stars")[0]["grade"]) == (0, 4)
    nb.screenshot("grades", view)

    view = nb.run(3)
    view.get_by_role("region", name="first output").click()
    for key in ("ArrowLeft", "ArrowRight", "t"):
        answer(nb, view, key)
    assert [line["choice"] for line in lines(nb, "preferred")] == ["first", "second", "tie"]
    view.get_by_label("Rendered").check()
    expect(view.locator("strong").first).to_have_text("plain")
    nb.screenshot("pairs", view)


def test_labels_are_given_by_keyboard_and_survive_a_restart(lab):
    with lab([SWEEP, "result.annotate()", ESSAYS, "graded.annotate('preferred')"]) as nb:
        upcoming = passes_and_failures(nb)
        nb.restart()
        nb.run(0)
        again = nb.run(1)
        expect(again.locator(".oryx-output")).to_have_text(upcoming)
        expect(again).to_contain_text("24 of ")
        grades_and_pairs(nb)
