"""notebooks/traces.ipynb goes from an instrumented app to a verdict against its traces."""

import json
import re
from collections import Counter

from tests.support.notebooks import eval_cell
from tests.support.provider import PRICE

SUMMARY = """
import json
failed = result.failures("new")
print(json.dumps([result.verdict().conclusion, result.spent, [row[0]["content"] for row in failed["input"]]]))
"""


def answer(request):
    """Production quotes the order only when asked where it is. The new prompt forgets it for two broken parcels."""
    system, question = (message["content"] for message in request["messages"])
    order = re.search(r"\d+", question)[0]
    quotes = order not in ("1002", "1006") if "Quote" in system else question.startswith("Where")
    return f"We are looking into order {order}." if quotes else "We are looking into it."


def test_the_change_beats_production_which_is_not_called_again(provider, executed):
    provider.answer = answer
    notebook = executed("notebooks/traces.ipynb", [SUMMARY])
    conclusion, spent, failed = json.loads(notebook.cells[-1].outputs[0].text)
    assert "new is better than prod by 70.0 points on quotes the order (95.0% against 25.0%)" in conclusion
    assert sorted(failed) == ["Order 1002 came broken.", "Order 1006 came broken."]
    assert Counter(request["model"] for request in provider.requests) == {"gpt-4o": 40, "gpt-4o-mini": 40}
    assert round(spent / PRICE, 6) == 40
    assert len(eval_cell(notebook.cells).source.splitlines()) < 20
