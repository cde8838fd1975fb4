"""The examples in the README, the docs and the docstrings run, and their links lead somewhere."""

import doctest
import importlib
import inspect
import pkgutil
import re
import sys
from types import ModuleType

import pytest

import oryxnb as ev
from tests.support.data import CHECKOUT
from tests.support.provider import KEY

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def name_of(page):
    return str(page.relative_to(CHECKOUT))


# The tutorial's reader presses buttons between its examples, so it has a test of its own.
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page) and page.stem != "tutorial"], ids=name_of)
def test_a_pages_examples_run_in_order(page, project, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    file = project / "example.py"
    file.write_text("\n".join(examples(page)), "utf-8")
    exec(compile(file.read_text("utf-8"), str(file), "exec"), vars(module))
    if page.name == "README.md":
        assert module.sweep.run(confirm=False).summary()["n"].tolist() == [2, 2]


def test_docstring_examples_run(monkeypatch, tmp_path):
    names = [found.name for found in pkgutil.walk_packages(ev.__path__, "oryxnb.") if "__main__" not in found.name]
    finder, runner = doctest.DocTestFinder(), doctest.DocTestRunner()
    for name in names:
        for example in finder.find(importlib.import_module(name), extraglobs={"ev": ev}):
            monkeypatch.setenv("ORYXNB_STORE", str(tmp_path / example.name))
            runner.run(example)
    assert runner.failures == 0
    assert runner.tries > 10


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_has_every_public_name_and_every_option():
    reference, sweeps = ((CHECKOUT / f"docs/reference/{name}.md").read_text("utf-8") for name in ("api", "sweeps"))
    assert [name for name in ev.__all__ if not re.search(rf"\b{name}\b", reference)] == []
    assert [name for name in inspect.signature(ev.Sweep).parameters if f"`{name}" not in sweeps.replace("**", "")] == []


@pytest.mark.parametrize(
    ("error", "bases"),
    [
        (ev.SetupError, [ValueError]),
        (ev.ArgumentError, [ev.SetupError, TypeError]),
        (ev.ColumnError, [ev.SetupError, KeyError]),
        (ev.CaseFileError, [ev.SetupError]),
        (ev.BaselineError, [ev.SetupError]),
        (ev.VariantError, [ev.SetupError]),
        (ev.ConfirmationNeeded, [RuntimeError]),
        (ev.Declined, [RuntimeError]),
        (ev.EvalFailureRateError, [RuntimeError]),
        (ev.StoreError, [OSError]),
        (ev.GateError, [AssertionError]),
    ],
)
def test_an_error_derives_from_what_the_reference_says(error, bases):
    assert {ev.OryxError, *bases} <= set(error.__mro__)
