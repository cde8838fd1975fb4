"""notebooks/rag.ipynb, on the real Chroma, LangChain and autoevals."""

import re

import pytest
from bs4 import BeautifulSoup

from tests.support.notebooks import eval_cell
from tests.support.provider import PRICE


def reader_and_judge(request):
    """The model answers with the first passage's sentence on the subject, and the judge compares letter for letter."""
    prompt = request["messages"][0]["content"]
    if request.get("tools"):
        expert, submission = (re.search(rf"\[{part}\]: (.*)", prompt)[1] for part in ("Expert", "Submission"))
        choice, reason = ("C", "They agree.") if expert == submission else ("D", "They disagree.")
        return {"name": "select_choice", "arguments": {"choice": choice, "reasons": reason}}
    unit = request["messages"][1]["content"].split()[2]
    return next((line for line in prompt.splitlines() if unit in line), "I do not know.")


def test_it_goes_from_the_app_to_a_verdict_and_its_failures(provider, executed):
    provider.answer = reader_and_judge
    more = ["print(result.verdict().conclusion, result.spent, sweep.run(confirm=False).spent, sep='\\n')"]
    cells = executed("notebooks/rag.ipynb", more).cells

    conclusion, spent, spent_again = cells[-1].outputs[0].text.splitlines()
    assert "chunk_size=200, k=1 is better than chunk_size=50, k=1 by 75.0 points on recall" in conclusion
    assert len(provider.requests) == 96 + 96
    assert (float(spent), float(spent_again)) == (pytest.approx(192 * PRICE), 0)

    effects = next(cell for cell in cells if cell.source == "result.by_axis()").outputs[0].data["text/plain"]
    assert re.search(r"chunk_size +200 +50 +0\.625 ", effects), effects

    failures = next(cell for cell in cells if 'filter="failures"' in cell.source)
    page = BeautifulSoup(failures.outputs[0].data["text/html"], "html.parser")
    case = next(case for case in page.select(".oryx-case") if "warranty of the toaster" in case.get_text())
    small, _, large, _ = (" ".join(arm.get_text(" ").split()) for arm in case.select(".oryx-arm"))
    assert all(part in small for part in ("#1 lamp.md", "Missed 'toaster.md'", "They disagree."))
    assert "#1 toaster.md ✓ relevant" in large

    assert len(eval_cell(cells).source.splitlines()) < 20
