import subprocess
import sys

import pytest
from bs4 import BeautifulSoup

import oryxnb as ev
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
    assert shown.count("a scores 50.0%") == 2
    assert "The chart could not be drawn" in shown or "<svg" in shown
