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


def to_the_bill(nb):
    nb.run_all()
    panel = nb.output(SWEEP)
    button(panel, "Check one call").click()
    expect(button(panel, r"Run 431 calls, about \$0.20")).to_be_visible()
    return panel


def to_the_verdict(panel):
    button(panel, "Run as a batch").click()
    expect(panel).to_contain_text("examples is better than prod")
    expect(panel.locator("svg.marks").first).to_be_visible()


def test_a_failure_is_fixed_for_free_and_the_win_is_confirmed(lab):
    with lab(DEMO / "quickstart.ipynb", files=FILES) as nb:
        panel = to_the_bill(nb)
        expect(panel).not_to_contain_text("Project root", use_inner_text=True)
        panel.get_by_text("About this bill").click()
        expect(panel).to_contain_text("Estimated from 1 stored call", use_inner_text=True)
        nb.screenshot("demo-bill", panel, narrow=640)
        to_the_verdict(panel)
        expect(panel).to_contain_text("1,048 output tokens, $0.10.")
        nb.screenshot("demo-verdict", panel, narrow=640)
        for width in (640, 1000, 1400):
            nb.page.set_viewport_size({"width": width, "height": 1500})
            nb.page.wait_for_function(FILLS, arg=panel.element_handle())
            assert panel.locator("svg.marks").evaluate(CLIPPED) == []
        expect(panel.locator(".oryx-conclusion b")).to_have_text(
            ["examples", "prod", "routed correctly", "large", "cost of a ticket"]
        )
        expect(panel).to_contain_text("$1.32 per 1,000 calls ($1.32 to $1.33) against at most $0.50")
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
        button(panel, "Run 432 calls").click()
        expect(panel).to_contain_text("77.1%")
        expect(panel).to_contain_text("Usage, this run: 432 calls, $0.00.")
        button(panel, "Compare with previous run").click()
        expect(panel).to_contain_text("triage")
        expect(panel).to_contain_text("examples is better than before by 14.6 points")
        nb.screenshot("demo-compared", panel)

        button(panel, "Confirm on the holdout").click()
        button(panel, "Run 112 calls").click()
        expect(panel).to_contain_text("On the holdout: examples is better than prod by 23.2 points")
        nb.screenshot("demo-holdout", panel)
