import json

import pytest
from playwright.sync_api import expect

from tests.browser.test_panel import button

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


def label_by_key(nb, view, count):
    for _ in range(count):
        turn = button(view, "^Pass").get_attribute("data-action")
        nb.page.keyboard.press("p" if "Please" in view.locator(".oryx-output").inner_text() else "f")
        expect(button(view, "^Pass")).not_to_have_attribute("data-action", turn)


def test_labels_given_by_keyboard_survive_a_restart(lab):
    with lab([SWEEP, "result.annotate()"]) as nb:
        view = nb.run(0)
        log = nb.folder / "labels" / "polite_human.jsonl"
        view.get_by_role("tab", name="Label").click()
        expect(view).to_contain_text("The reply is courteous.")
        for hidden in ("I looked for", "The judge agreed", "from warm", "from brusque"):
            assert hidden not in view.inner_html()

        view.locator(".oryx-output").click()
        nb.page.keyboard.press("/")
        nb.page.keyboard.type("just fine, pass")
        nb.page.keyboard.press("Enter")
        assert not log.exists()
        label_by_key(nb, view, 1)
        sent = [json.loads(line) for line in log.read_text().splitlines()]
        assert [line["note"] for line in sent] == ["just fine, pass"]
        expect(view.get_by_label("Note")).to_have_value("")
        expect(view).to_contain_text("I looked for courtesy.")

        label_by_key(nb, view, 29)
        upcoming = view.locator(".oryx-output").inner_text()
        nb.page.keyboard.press("s")
        expect(view).to_contain_text("Skipped.")
        nb.page.keyboard.press("u")
        expect(view).to_contain_text("Undone.")
        expect(view.locator(".oryx-output")).to_have_text(upcoming)
        assert len(log.read_text().splitlines()) == 32
        standing = view.locator("[data-part=standing]").inner_text()
        assert "kappa" in standing
        nb.screenshot("annotator", view)

        view.get_by_role("tab", name="Verdict").click()
        expect(view).to_contain_text("The judge of politeness against 30 labels")
        expect(view.locator("svg.marks")).to_contain_text("warm, corrected")
        nb.screenshot("corrected", view)

        nb.restart()
        nb.run(0)
        again = nb.run(1)
        expect(again.locator(".oryx-output")).to_have_text(upcoming)
        assert again.locator("[data-part=standing]").inner_text() == standing

        view.get_by_role("tab", name="Side by side").click()
        button(view, "^All").click()
        view.get_by_role("searchbox").fill("46 days")
        expect(view.locator(".oryx-entry")).to_have_count(1)
        button(view, "^Fail").first.click()
        expect(button(view, "^Fail").first).to_have_attribute("aria-pressed", "true")
        assert json.loads(log.read_text().splitlines()[-1])["source"] == "chosen"
