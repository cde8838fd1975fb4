"""What Colab's front end is reported to do, acted out in JupyterLab. Colab itself is not tested."""

import pytest
from playwright.sync_api import expect

from tests.sweep.test_panel import button
from tests.ui.test_saved_notebooks import CELLS

pytestmark = pytest.mark.browser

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
