"""The quickstart, as its own text tells a newcomer to go through it."""

import pytest
from playwright.sync_api import expect

from tests.support.data import CHECKOUT
from tests.widgets.test_panel import button

pytestmark = pytest.mark.browser
DEMO = CHECKOUT / "oryxnb" / "_demo"
FILES = {name: (DEMO / name).read_text("utf-8") for name in ("tickets.csv", "examples.txt", "stand_in.py")}
TARGET, SWEEP = 3, 5


def to_the_verdict(nb):
    nb.run_all()
    panel = nb.output(SWEEP)
    button(panel, "Check one call").click()
    expect(panel).to_contain_text("$0.14")
    button(panel, "Run 287 calls").click()
    expect(panel).to_contain_text("examples is better than prod")
    expect(panel.locator("svg.marks").first).to_be_visible()
    return panel


def test_a_failure_is_read_and_fixed_for_free(lab):
    with lab(DEMO / "quickstart.ipynb", files=FILES) as nb:
        panel = to_the_verdict(nb)
        nb.screenshot("demo-verdict", panel)
        panel.get_by_role("tab", name="Failures").click()
        expect(panel).to_contain_text("letter case")
        nb.screenshot("demo-failures", panel)

        nb.edit(TARGET, nb.save().cells[TARGET].source.replace("reply.strip()", "reply.strip().lower()"))
        nb.run(TARGET)
        panel = nb.run(SWEEP)
        expect(panel).to_contain_text("It may cost less")
        button(panel, "Run 288 calls").click()
        expect(panel).to_contain_text("78.1%")
        expect(panel).to_contain_text("$0.00")
        button(panel, "Compare with previous run").click()
        expect(panel).to_contain_text("triage")
        expect(panel).to_contain_text("examples is better than before by 12.5 points")
        nb.screenshot("demo-compared", panel)
