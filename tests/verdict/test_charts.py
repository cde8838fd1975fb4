import subprocess
import sys

import pytest
from bs4 import BeautifulSoup

import oryxnb as ev
from tests.labels.test_grades import grade, graded
from tests.support.browser import offline_page
from tests.support.sweeps import ACCURACY, frame, passes

LONG = "model=anthropic:a-very-long-model-name-2026-01-01, prompt=careful, temperature="


def drawn(chart):
    return BeautifulSoup(chart._repr_mimebundle_()["text/html"], "html.parser").select_one("svg")


def test_long_arm_names_are_whole_and_charts_join_as_altairs_do():
    chart = ev.EvalResult(frame(**{f"{LONG}0.2": passes(9, 10), f"{LONG}0.7": passes(5, 10)}), metric=ACCURACY).chart()
    joined = drawn((chart | chart) & chart.properties(title="Again"))
    names = ["".join(text.get_text().split()) for text in joined.select("text")]
    assert names.count(f"{LONG}0.7".replace(" ", "")) == 3
    assert "Again" in names


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a limit on address space.")
def test_a_chart_that_cannot_be_drawn_costs_only_the_chart():
    program = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (6_000_000 * 1024,) * 2)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import pandas as pd, oryxnb as ev
result = ev.EvalResult(pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "ok": [True, False]}), metric="ok")
print(result.verdict()._repr_html_(), result.report("report.md").read_text())
"""
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert shown.count(" scores 50.0%") == 2
    assert "The chart could not be drawn. Drawing it needs more address space" in shown
    assert "<svg" not in shown


def test_grades_from_0_to_1_are_charted_as_corrected_on_peoples_scale():
    result = graded(ev.Metric("quality", "unit", scale=(1, 5)))
    grade(result.annotate(), 40)
    words = [text.get_text() for text in drawn(result.chart()).select("text")]
    assert {"quality by people's grades", "a, corrected", "b, corrected"} <= set(words)


OVERLAPS = """() => {
  const boxes = [...document.querySelectorAll(".role-mark text, .mark-symbol path")]
    .map(node => [node.textContent, node.getBoundingClientRect()]);
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  return boxes.flatMap(([text, a], at) =>
    boxes.slice(at + 1).filter(([other, b]) => (text || other) && meet(a, b)).map(([other]) => [text, other]));
}"""


@pytest.mark.browser
def test_tradeoff_labels_keep_clear_of_each_other_and_of_the_points(browser):
    arms = {f"model=small-{n}, prompt=careful": passes(30 + n % 3, 40) for n in range(8)}
    df = frame(**arms).assign(cost=[0.001 + 0.00002 * (row // 40) for row in range(320)])
    with offline_page(browser) as (page, _):
        page.set_content(ev.EvalResult(df, metric=ACCURACY).tradeoff()._repr_html_())
        assert page.locator(".role-mark text").count() == 8
        assert page.evaluate(OVERLAPS) == []
