"""The panel's buttons, pressed from a real kernel's own cells."""

import pytest

from tests.support.data import CHECKOUT
from tests.support.kernel import CellError, kernel

SET_UP = f"""
import asyncio, sys, time
from pathlib import Path
import oryxnb as ev
sys.path.append({str(CHECKOUT)!r})
from tests.support import views
from tests.support.provider import model

def offered(panel):
    return [button.get_text() for button in views.page(panel).select_one(".oryx-actions").select("button:enabled")]

def press(panel, start):
    views.press(panel, "^" + start)
    while offered(panel) == ["Stop"]:
        time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    with kernel(tmp_path_factory.mktemp("panel")) as running:
        running.run(SET_UP)
        yield running


def test_run_in_a_cell_shows_the_panel_and_raises_one_line(cells):
    with pytest.raises(CellError) as raised:
        cells.run("ev.sweep(repr, cases=[{'n': 1}])")
    assert raised.value.traceback == ["Not run yet: 1 call, cost unknown. Press Run above, or pass confirm=False."]
    assert "application/vnd.jupyter.widget-view+json" in cells.displays[1]
    with pytest.raises(CellError, match="Nobody is here"):
        cells.run("ev.sweep(repr, cases=[{'n': 1}])", attended=False)


def test_two_views_of_a_sweep_share_one_run(cells):
    printed = cells.run("""
calls = []
async def shared(inputs):
    calls.append(inputs)
    await asyncio.sleep(0.2)
one, other = (ev.widget(ev.Sweep(shared, cases=[{"n": n} for n in range(8)])) for _ in range(2))
views.press(one, "^Run")
press(other, "Run")
print(len(calls), offered(other))
""")
    assert printed == "8 []"


def test_failed_calls_are_offered_as_a_retry(cells):
    printed = cells.run("""
broken = {1}
panel = ev.widget(ev.Sweep(lambda i: 1 / (i["n"] not in broken), cases=[{"n": 1}, {"n": 2}], ignore=["broken"]))
press(panel, "Run")
print(offered(panel))
broken.clear()
press(panel, "Retry")
print(offered(panel))
""")
    assert printed.splitlines() == ["['Retry 1 call, cost unknown', 'Check one call']", "[]"]


def test_a_changed_case_file_disables_run(cells):
    printed = cells.run("""
Path("cases.csv").write_text("n\\n1\\n")
sweep = ev.Sweep(ascii, cases="cases.csv")
panel = ev.widget(sweep)
Path("cases.csv").write_text("n\\n2\\n")
press(panel, "Run")
print(offered(panel), "re-run this cell" in views.text(panel), sweep.plan().cached_calls)
""")
    assert printed == "[] True 0"


def test_a_reset_that_was_confirmed_in_the_panel_is_used_up(cells):
    cells.run("import ipywidgets\nsweep = ev.Sweep(lambda i: time.time_ns(), cases=[{'n': 1}], name='clock')")
    first = cells.run("print(sweep.run(confirm=False).df['output'][0])")
    with pytest.raises(CellError, match="Not run yet"):
        cells.run("sweep.run(reset=True)")
    model_id = cells.displays[1]["application/vnd.jupyter.widget-view+json"]["model_id"]
    cells.run(f"press(ipywidgets.widget_serialization['from_json']('IPY_MODEL_{model_id}', None), 'Run')")
    again = {cells.run("print(sweep.run(reset=True).df['output'][0])") for _ in range(2)}
    assert len(again) == 1
    assert first not in again


def test_a_client_that_was_awaited_in_a_cell_still_works_in_a_run(cells, provider):
    printed = cells.run(f"""
from pydantic_ai import Agent
agent = Agent(model({provider.url!r}))
async def ask(inputs):
    return (await agent.run(str(inputs))).output
await asyncio.gather(*map(ask, range(4)))
print(ev.sweep(ask, cases=[{{"n": n}} for n in range(8)], confirm=False).df["error"].notna().sum())
print((await ev.Sweep(ask, cases=[{{"n": 99}}]).run_async(confirm=False)).df["error"].notna().sum())
""")
    assert printed.split() == ["0", "0"]
