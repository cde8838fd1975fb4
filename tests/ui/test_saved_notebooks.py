"""A notebook is a record: it reads the next morning, and what is dead does not look alive."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.sweep.test_panel import button

pytestmark = pytest.mark.browser

CELLS = [
    """
import asyncio, os
import oryxnb as ev

async def double(inputs, factor):
    while os.path.exists("hold"):
        await asyncio.sleep(0.05)
    return inputs["n"] * factor

def correct(ctx):
    return ctx.output == ctx.expected_output

accuracy = ev.Metric("accuracy", "correct")
cases = [{"n": n, "expected": 2 * n} for n in range(12)]
sweep = ev.Sweep(double, cases=cases, evaluators=[correct], metric=accuracy, factor=[2, 3])
sweep
""",
    "sweep.result.side_by_side()",
    "sweep.result",
    "ev.Sweep(double, cases=cases, factor=5, name='slow')",
]


def test_every_view_shows_its_saved_form_with_no_kernel_and_dead_controls_say_so(lab):
    with lab(CELLS) as nb:
        panel = nb.run(0)
        assert "as it stood on" in nb.saved_html(0, "first run")
        button(panel, "Run 24 calls").click()
        expect(panel.locator("svg.marks")).to_be_visible()
        expect(nb.area(0).locator(".oryx-saved")).to_be_hidden()
        viewer, _, slow = nb.run(1), nb.run(2), nb.run(3)
        (nb.folder / "hold").touch()
        button(slow, "Run 12 calls").click()
        nb.saved_html(3, "A run was under way")
        nb.saved_html(0, "<svg")

        nb.restart(clear=False)
        for index in range(4):
            expect(nb.area(index).get_by_role("alert")).to_contain_text("The kernel behind this view has stopped")
        expect(button(slow, "Stop")).to_be_disabled()
        expect(viewer.get_by_role("searchbox")).to_be_disabled()
        nb.screenshot("dead", nb.area(3))
        nb.run(0)
        expect(nb.area(0).get_by_role("alert")).to_have_count(0)
        nb.shut_down()
        expect(nb.area(0).get_by_role("alert")).to_contain_text("The kernel behind this view has stopped")

        nb.saved_html(0, "<svg")
        nb.reopen()
        for index, text in enumerate(("accuracy", "baseline", "accuracy", "this bill is out of date")):
            expect(nb.area(index)).to_contain_text(text, use_inner_text=True)
            expect(nb.area(index)).to_contain_text("to bring the buttons back", use_inner_text=True)
            expect(nb.area(index).locator(".jp-OutputArea-child:visible")).to_have_count(1)
        expect(nb.area(0).locator("svg.marks")).to_be_visible()
        expect(nb.area(0).locator("img")).to_be_hidden()
        nb.screenshot("saved", nb.area(0))

        # A colleague's copy has no signature here, so it is not trusted.
        copy = nbformat.read(nb.folder / "test.ipynb", 4)
        copy.cells[2].source += " "
        nbformat.write(copy, nb.folder / "theirs.ipynb")
        nb.reopen("theirs.ipynb")
        chart = nb.area(0).get_by_role("img", name="accuracy")
        expect(chart).to_be_visible()
        assert chart.evaluate("image => image.naturalWidth") > 300
        assert "0%20%" not in nb.area(0).inner_text()
        nb.screenshot("untrusted", nb.area(0))


EDITED = [
    """
import asyncio, os
import oryxnb as ev

KNOWS = 12

async def double(inputs, prompt):
    while os.path.exists("hold"):
        await asyncio.sleep(0.05)
    return 2 * inputs["n"] if inputs["n"] < (KNOWS if prompt == "v2" else 6) else -1

def correct(ctx):
    return ctx.output == ctx.expected_output

cases = [{"n": n, "expected": 2 * n} for n in range(24)]
sweep = ev.Sweep(double, cases=cases, evaluators=[correct], metric="correct", prompt=["prod", "v2"], baseline="prod")
sweep
""",
    "KNOWS = 0; sweep.check();",
]


def test_the_file_follows_the_screen_after_a_reload(lab):
    with lab(EDITED) as nb:
        (nb.folder / "hold").touch()
        button(nb.run(0), "Run 48 calls").click()
        nb.saved_html(0, "A run was under way")
        nb.reload()
        panel = nb.output(0)
        expect(button(panel, "Stop")).to_be_visible()
        (nb.folder / "hold").unlink()
        expect(panel).to_contain_text("(50.0% against 25.0%)")
        nb.saved_html(0, "(50.0% against 25.0%)")

        nb.reload()
        nb.run(1)
        button(panel, "^Run 4. calls").click()
        expect(panel).to_contain_text("(0.0% against 25.0%)")
        assert "50.0% against" not in nb.saved_html(0, "(0.0% against 25.0%)")

        button(panel, "Compare with previous run").click()
        nb.saved_html(0, "(0.0% against 50.0%)")
        expect(nb.area(0).get_by_role("alert")).to_have_count(0)
        expect(nb.area(0).locator(".oryx-saved")).to_be_hidden()


# Acts out what Colab is reported to do.
LOSE_UPDATES = """
import threading

session, lost = get_ipython().kernel.session, []
def send(stream, kind, *args, send=session.send, **options):
    if kind == "comm_msg" and type(threading.current_thread()) in (threading.Thread, threading.Timer):
        return lost.append(kind)
    return send(stream, kind, *args, **options)
session.send = send
"""


def test_a_run_reaches_its_verdict_though_updates_from_threads_are_lost(lab):
    with lab([LOSE_UPDATES + CELLS[0], "print('lost:', bool(lost))"]) as nb:
        (nb.folder / "hold").touch()
        panel = nb.run(0)
        button(panel, "Run 24 calls").click()
        expect(button(panel, "Stop")).to_be_visible()
        (nb.folder / "hold").unlink()
        expect(panel.locator("svg.marks")).to_contain_text("accuracy")
        expect(nb.area(0).get_by_role("alert")).to_have_count(0)
        expect(nb.run(1)).to_contain_text("lost: True")
