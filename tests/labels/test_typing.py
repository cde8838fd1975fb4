"""Typing is never a command, and a redraw keeps the focus."""

import pytest
from playwright.sync_api import expect

from tests.labels.test_annotator import ESSAYS, SWEEP, answer, lines
from tests.sweep.test_panel import button

pytestmark = pytest.mark.browser
NOTE = "polite but off topic"


def test_a_note_typed_while_the_kernel_is_busy_labels_nothing(lab):
    busy = "import os, time\nwhile not os.path.exists('free'): time.sleep(0.02)"
    with lab([SWEEP.replace("confirm=False", "slices=['n'], confirm=False"), busy]) as nb:
        view = nb.run(0)
        view.get_by_role("tab", name="Label").click()
        note, keys = view.get_by_label("Note", exact=True), nb.page.keyboard
        expect(view.get_by_role("region", name="What to label")).to_be_focused()
        answer(nb, view, "f")

        nb.start(1)
        view.get_by_role("region", name="What to label").click()
        keys.press("p")
        keys.type("/" + NOTE[:3])
        (nb.folder / "free").touch()
        expect(view).to_contain_text("2 of")
        keys.type(NOTE[3:], delay=20)
        expect(note).to_have_value(NOTE)
        expect(note).to_be_focused()
        keys.press("Enter")
        answer(nb, view, "f")
        expect(note).to_have_value("")
        assert [(line["passed"], line["note"]) for line in lines(nb, "polite")] == [
            (False, ""),
            (True, ""),
            (False, NOTE),
        ]

        # An answer to an output that was never on the screen is not taken, and its note is not lost.
        (nb.folder / "free").unlink()
        nb.start(1)
        view.get_by_role("region", name="What to label").click()
        keys.type("p/too soon\nf")
        (nb.folder / "free").touch()
        expect(view).to_contain_text("so nothing was saved")
        expect(note).to_have_value("too soon")
        assert len(lines(nb, "polite")) == 4

        view.get_by_role("tab", name="Verdict").click()
        expect(note).to_have_count(0)
        view.get_by_role("tab", name="Label").click()
        expect(note).to_have_value("too soon")
        expect(view.get_by_role("region", name="What to label")).to_be_focused()

        (nb.folder / "free").unlink()
        nb.start(1)
        view.get_by_text("Change", exact=True).click()
        keys.type("ursula p\n")
        (nb.folder / "free").touch()
        expect(view).to_contain_text("labelled by ursula p")
        expect(view.get_by_label("Your name")).to_be_hidden()
        assert len(lines(nb, "polite")) == 4

        view.get_by_role("tab", name="Side by side").click()
        button(view, "^All").click()
        view.get_by_label("Baseline").focus()
        view.get_by_label("Baseline").select_option(label="warm")
        expect(view.locator(".oryx-arm-head b").first).to_have_text("warm")
        case = view.locator(".oryx-case .oryx-title").inner_text()
        keys.press("j")
        expect(view.locator(".oryx-case .oryx-title")).not_to_have_text(case)
        view.get_by_label("Baseline").focus()
        keys.type("tcurt\n")
        expect(view.locator(".oryx-tag").first).to_contain_text("curt")
        nb.screenshot("viewer", view, narrow=640)
        for tab in ("Verdict", "Failures", "Slices", "Errors", "Label", "Export", "Verdict"):
            view.get_by_role("tab", name=tab).click()
            expect(view.get_by_role("tab", name=tab)).to_have_attribute("aria-selected", "true")


def test_page_down_scrolls_each_output(lab):
    with lab(
        ["import oryxnb as ev" + ESSAYS.replace("range(28)", "range(48)").replace(", {words}.", " {words:.3}")]
    ) as nb:
        view = nb.run(0)
        item = view.get_by_role("region", name="What to label")
        nb.page.set_viewport_size({"width": 1400, "height": 800})
        item.click()
        for start in (lambda: answer(nb, view, "3"), button(view, "^4").click):
            turn = item.get_attribute("data-key")
            start()
            expect(item).not_to_have_attribute("data-key", turn)
            nb.page.keyboard.press("PageDown")
            nb.page.wait_for_function("item => item.scrollTop > 100", arg=item.element_handle())
