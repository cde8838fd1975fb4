"""The panel, the result, the viewer and the annotator in Voila and in marimo."""

import os
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import free_port, offline_page, write_notebook
from tests.sweep.test_panel import button

pytestmark = pytest.mark.browser

TARGET = """
def reply(inputs, tone):
    with open("calls.log", "a") as log:
        log.write("call\\n")
    return f"{OPENING if tone == 'warm' or inputs['n'] % 2 else 'Wait'} {inputs['n']} days."

def polite(ctx):
    return ctx.output.startswith("Please")

polite.rubric = "The reply is courteous."
"""
SWEEP = """
sweep = ev.Sweep(
    reply, cases=[{"n": n} for n in range(12)], evaluators=[polite], metric=ev.Metric("politeness", "polite"),
    tone=["brusque", "warm"], baseline="brusque",
)
sweep
"""


def calls():
    return len(Path("calls.log").read_text().splitlines()) if Path("calls.log").exists() else 0


def labels_given():
    return sum(len(file.read_text().splitlines()) for file in Path().glob("labels/*.jsonl"))


@contextmanager
def served(module, *arguments):
    """The address of a front end that serves this folder on loopback. "{port}" in an argument is its port."""
    port, home = free_port(), Path("home").resolve()
    folders = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    env = os.environ | {name: str(home / name) for name in folders} | {"MARIMO_SKIP_UPDATE_CHECK": "1"}
    command = [sys.executable, "-m", module, *(argument.format(port=port) for argument in arguments)]
    with open("server.log", "w") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            assert server.poll() is None, Path("server.log").read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def run_read_and_label(page, visitor=None):
    panel = page.locator(".oryx-panel").first
    expect(button(panel, "Run 24 calls")).to_be_visible()
    assert calls() == 0
    button(panel, "Run 24 calls").click()
    expect(panel.locator("svg.marks")).to_contain_text("politeness")
    assert calls() == 24

    panel.get_by_role("tab", name="Side by side").click()
    expect(panel.locator(".oryx-entry")).to_have_count(6)
    panel.get_by_role("searchbox").press_sequentially("10 days")
    expect(panel.locator(".oryx-entry")).to_have_count(1)

    if visitor:
        expect(panel.get_by_label("New tag")).to_have_count(0)

    panel.get_by_role("tab", name="Label").click()
    if visitor:
        expect(button(panel, "^Pass")).to_have_count(0)
        keep_picture(page, "voila-name")
        panel.get_by_label("Your name").fill(visitor)
        page.keyboard.press("Enter")
        expect(panel).to_contain_text(f"labelled by {visitor}")
        expect(button(panel, "^Undo")).to_be_disabled()
    expect(panel).to_contain_text("The reply is courteous.")
    page.keyboard.press("p")
    expect(button(panel, "^Undo")).to_be_enabled()
    assert labels_given() == 1
    return panel


def keep_picture(page, name):
    if folder := os.environ.get("ORYXNB_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def test_voila_runs_a_sweep_and_an_expert_labels_with_no_code_in_sight(browser):
    cells = ["import oryxnb as ev\nOPENING = 'Please wait'", TARGET, SWEEP]
    write_notebook("run.ipynb", cells)
    write_notebook("label.ipynb", [*cells[:2], SWEEP.strip() + ";", "sweep.result.annotate(annotator='expert')"])
    options = "--no-browser", "--Voila.ip=127.0.0.1", "--port={port}"
    with served("voila", *options) as url, offline_page(browser, hosts_own="fontawesome") as (page, _):
        page.goto(f"{url}/voila/render/run.ipynb")
        run_read_and_label(page, visitor="guest")
        assert '"annotator": "guest"' in Path("labels/polite_human.jsonl").read_text()
        keep_picture(page, "voila")

        page.goto(f"{url}/voila/render/label.ipynb")
        expect(button(page, "^Pass")).to_be_visible()
        expect(page.locator("body")).not_to_contain_text("ev.Sweep", use_inner_text=True)
        expect(page.locator(".oryx-live [data-pane]:focus")).to_have_count(1)
        page.keyboard.press("f")
        expect(button(page, "^Undo")).to_be_enabled()
        assert (labels_given(), calls()) == (2, 24)


def marimo_file(*cells):
    defined = "".join(
        f"\n@app.cell\ndef _():\n{textwrap.indent(cell.strip(), '    ')}\n    return\n\n" for cell in cells
    )
    return f"import marimo\n\napp = marimo.App()\n\n{defined}"


def test_marimo_follows_edits_and_a_reactive_run_spends_nothing(browser):
    asking = "result = sweep.run()\nf'rows: {len(result.df)}'"
    Path("app.py").write_text(marimo_file("import oryxnb as ev", "OPENING = 'Please wait'", TARGET, SWEEP, asking))
    Path("pyproject.toml").touch()
    options = "--headless", "--no-token", "--host=127.0.0.1", "--port={port}", "--config=runtime.auto_instantiate=true"
    with served("marimo", "edit", "app.py", *options) as url, offline_page(browser) as (page, _):

        def rewrite(place, source):
            editor = page.locator(".marimo-cell .cm-content").nth(place)
            editor.fill(source)
            editor.press("Control+Enter")

        page.goto(url)
        expect(page.get_by_text("Not run yet: 24 calls")).to_be_visible()
        panel = run_read_and_label(page)
        keep_picture(page, "marimo")

        rewrite(1, "OPENING = 'Please wait'  # The same.")
        expect(page.get_by_text("rows: 24")).to_be_visible()
        expect(panel).to_contain_text("24 calls stored")
        rewrite(1, "OPENING = 'Please allow'")
        expect(panel).to_contain_text("OPENING changed")
        rewrite(1, "OPENING = 'Please wait'")
        expect(panel).to_contain_text("24 calls stored")
        rewrite(2, TARGET.replace("days", "weeks").strip())
        expect(panel).to_contain_text("reply changed")
        assert calls() == 24
        button(panel, "Run 24 calls").click()
        expect(button(panel, "Compare with previous run")).to_be_visible()
        assert calls() == 48
