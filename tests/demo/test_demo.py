"""The quickstart, as its own text tells a newcomer to go through it."""

import pytest
from playwright.sync_api import expect

from tests.support.data import CHECKOUT
from tests.sweep.test_panel import CLIPPED, button

pytestmark = pytest.mark.browser
DEMO = CHECKOUT / "oryxnb" / "_demo"
FILES = {name: (DEMO / name).read_text("utf-8") for name in ("tickets.csv", "examples.txt", "stand_in.py")}
TARGET, SWEEP = 3, 5
# Whether the chart takes the panel's width, at the size at which it was drawn.
FILLS = """panel => {
  const svg = panel.querySelector("svg.marks"), drawn = +svg.getAttribute("width");
  return drawn > panel.clientWidth - 70 && svg.getBoundingClientRect().width >= drawn - 1;
}"""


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
        nb.screenshot("demo-verdict", panel, narrow=640)
        for width in (640, 1000, 1400):
            nb.page.set_viewport_size({"width": width, "height": 1500})
            nb.page.wait_for_function(FILLS, arg=panel.element_handle())
            assert panel.locator("svg.marks").evaluate(CLIPPED) == []
        expect(panel.locator(".oryx-conclusion b")).to_have_text(
            ["examples", "prod", "routed correctly", "large", "cost of a ticket"]
        )
        expect(panel).to_contain_text("$1.33 per 1,000 calls ($1.32 to $1.33) against at most $0.50")
        expect(panel).not_to_contain_text("large regresses", use_inner_text=True)
        assert "$0.0000" not in panel.inner_text()
        panel.get_by_role("tab", name="Trade-off").click()
        nb.screenshot("demo-tradeoff", panel, narrow=640)
        panel.get_by_role("tab", name="Failures").click()
        expect(panel).to_contain_text("letter case")
        nb.screenshot("demo-failures", panel, narrow=640)

        nb.edit(TARGET, nb.save().cells[TARGET].source.replace("reply.strip()", "reply.strip().lower()"))
        nb.restart()  # The stand-in takes another port.
        nb.run_all()
        panel = nb.output(SWEEP)
        expect(panel).to_contain_text("It may cost less")
        button(panel, "Run 288 calls").click()
        expect(panel).to_contain_text("78.1%")
        expect(panel).to_contain_text("Usage, this run: 288 calls, $0.00.")
        button(panel, "Compare with previous run").click()
        expect(panel).to_contain_text("triage")
        expect(panel).to_contain_text("examples is better than before by 12.5 points")
        nb.screenshot("demo-compared", panel)
