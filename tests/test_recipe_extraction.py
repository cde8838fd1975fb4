"""The extraction recipe, through the openai SDK's `parse`."""

import json
import re

from bs4 import BeautifulSoup

from tests.support.notebooks import eval_cell

INVOICE = re.compile(r"(.*), (\w+)\. Invoice (\d+), (\d+)/(\d+)/(\d+)\. Net ([\d.]+), tax ([\d.]+)\.(?:.*: (.*)\.)?")


def literal_reader(request):
    """A model that does only what its prompt says, and otherwise reads a date month first where it can."""
    prompt, text = (message["content"] for message in request["messages"])
    name, city, number, day, month, year, net, tax, order = INVOICE.fullmatch(text).groups()
    if "day first" not in prompt and int(day) <= 12:
        day, month = month, day
    vendor = {"name": name if "legal form" in prompt else name.removesuffix(" Ltd"), "city": city}
    total = float(net) + float(tax) * ("includes tax" in prompt)
    return json.dumps(
        {"number": number, "vendor": vendor, "issued": f"{year}-{month}-{day}", "total": total, "order": order}
    )


def test_the_recipe_finds_the_field_that_a_better_prompt_breaks(provider, executed):
    provider.answer = literal_reader
    cells = executed("notebooks/extraction.ipynb", ["assert sweep.run().new_calls == 0"]).cells
    assert len(eval_cell(cells).source.splitlines()) < 20
    assert len(provider.requests) == 80

    def shown(cell):
        pages = [output.data.get("text/html", "") for output in cell.outputs if "data" in output]
        return BeautifulSoup("".join(pages), "html.parser").get_text()

    assert (
        "v2 is better than prod by 17.1 points on fields (92.1% against 75.0%)."
        " But v2 is worse than prod by 47.5 points on fields.issued (52.5% against 100.0%)."
    ) in shown(eval_cell(cells))
    assert "52.5% 19 wrong worse by 47.5 points" in shown(eval_cell(cells))
    assert cells[-4].outputs[0].text.startswith("The gate FAILED.\nv2 regresses against prod on fields.issued:")
    assert "Expected '2026-03-01', got 2026-01-03." in shown(cells[-2])
    assert shown(cells[-2]).count("Wrong: issued.") == 19
