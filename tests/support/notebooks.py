"""Runs the project's notebooks with nobody there."""

import shutil

import nbformat
import pytest

from tests.support.data import CHECKOUT
from tests.support.provider import KEY


@pytest.fixture
def executed(provider, monkeypatch):
    """Runs a notebook against the provider, with `more` cells after its own."""
    from nbclient import NotebookClient  # The runs on other Pythons load this file, and lack it.

    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def execute(name, more, edit=("", "")):
        for file in (CHECKOUT / name).parent.glob("*.*"):
            shutil.copy(file, ".")
        notebook = nbformat.read(CHECKOUT / name, 4)
        for cell in notebook.cells:
            cell.source = cell.source.replace(*edit)
        notebook.cells += map(nbformat.v4.new_code_cell, more)
        return NotebookClient(notebook, timeout=180, resources={"metadata": {"path": "."}}).execute()

    return execute


def eval_cell(cells):
    """A recipe's one cell that is tagged "eval"."""
    (cell,) = (cell for cell in cells if "eval" in cell.metadata.get("tags", ()))
    return cell
