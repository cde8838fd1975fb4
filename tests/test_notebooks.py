"""Every notebook runs, with nobody there, and nbconvert's HTML of it needs no kernel."""

import pytest
from bs4 import BeautifulSoup
from nbconvert import HTMLExporter

from tests.support.data import CHECKOUT

# For each: cells that stand in for a person's clicks, and what its HTML must show.
NOTEBOOKS = {
    "oryxnb/_demo/quickstart.ipynb": (["sweep.run(confirm=False)"], ["examples is better", "breaks its budget"]),
    "notebooks/compare.ipynb": ([], ["PRAISE changed", "after is better", "stopped again"]),
    "notebooks/holdout.ipynb": (
        [],
        [
            "of 30 versions tried on these cases, and luck alone could do that. Confirm it on the holdout.",
            "On the holdout: new is not clearly different from prod",
            "On the holdout: new is better than prod",
            "The holdout has been used twice.",
            "The holdout confirms a win for new over prod",
            "accuracy over tries",
        ],
    ),
    "notebooks/judge.ipynb": ([], ["corrected", "flip"]),
    "notebooks/failures.ipynb": ([], ["day and month swapped", "after is better"]),
    "notebooks/real_model.ipynb": (
        [],
        [
            "20 calls made, $0.0180 spent",
            "10 calls made, $0.0045 spent",
            "All replayed: True",
            "2 of 20 checked calls changed",
            "2 calls made, $0.0009 spent",
        ],
    ),
}


def test_no_notebook_is_left_out():
    recipes = {f"notebooks/{file.stem.rpartition('_')[2]}.ipynb" for file in CHECKOUT.glob("tests/test_recipe_*.py")}
    assert {f"notebooks/{file.name}" for file in CHECKOUT.glob("notebooks/*.ipynb")} < NOTEBOOKS.keys() | recipes


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_and_its_html_shows_the_verdict_and_the_chart(name, provider, executed):
    more, shown = NOTEBOOKS[name]
    notebook = executed(name, more)
    for cell in notebook.cells:
        cell.source = ""
    page = HTMLExporter().from_notebook_node(notebook)[0]
    words = BeautifulSoup(page, "html.parser").get_text()
    assert [text for text in shown if text not in words] == []
    assert 'class="marks"' in page
    assert "widget-view+json" not in page
    # Both steps of 20 calls, 10 second steps after the edit to a prompt, and 2 after that to the table.
    assert len(provider.requests) == (52 if "real_model" in name else 0)


def test_one_variable_swaps_the_judge_for_a_model(provider, executed):
    edit = "JUDGE_MODEL = None", "JUDGE_MODEL = 'openai-chat:gpt-4o-mini'"
    with pytest.raises(Exception, match="120 judge calls"):
        executed("notebooks/judge.ipynb", [], edit)
    assert provider.requests == []
