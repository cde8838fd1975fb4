import os
from pathlib import Path

import pytest

import oryxnb as ev
from tests.cases.files import inputs, load, refusal, write


@pytest.mark.parametrize("cell", ["@docs/a b.md", "@docs\\long", "@a.TXT", "@./docs/../a.TXT"])
def test_a_cell_that_is_a_path_becomes_that_files_text(cell):
    for name in ("docs/a b.md", "docs/long", "a.TXT"):
        write(f"evals/{name}", "\ufeff@other.md\r\ntwo")
    assert inputs(load("evals/a.csv", f"q\n{cell}\n", inputs="q")) == ["@other.md\ntwo"]


def test_paths_are_followed_inside_nested_values():
    write("a.md", "text")
    assert inputs(load("a.json", '[{"q": {"docs": ["@a.md"]}}]', inputs="q")) == [{"docs": ["text"]}]


@pytest.mark.parametrize(
    "cell", ["@jo.doe", "@acme see notes.txt", "@acme/help where is it", "see @a.md", "@", "@@ -1 +1 @@"]
)
def test_handles_and_sentences_are_text(cell):
    write("a.md", "text")
    assert inputs(load("a.csv", f"q\n{cell}\n", inputs="q")) == [cell]


def test_a_missing_file_is_an_error_that_shows_the_escape():
    message = refusal("a.csv", "q\n@docs/a.md\n")
    assert "line 2, column 'q': @docs/a.md is not a file" in message
    assert "@@docs/a.md" in message


@pytest.mark.parametrize("cell", ["@../private.md", "@{root}/private.md", "@link.md", "@C:\\notes\\a.md"])
def test_a_path_may_not_leave_the_case_files_folder(cell, project):
    write("evals/a.csv", "")
    Path("evals/link.md").symlink_to(write("private.md", "private").resolve())
    assert "outside the case file's folder" in refusal("evals/a.csv", f"q\n{cell.format(root=project)}\n")


def test_cases_made_in_memory_read_no_files():
    write("a.md", "text")
    assert inputs(ev.load_cases([{"q": "@a.md"}], inputs="q")) == ["@a.md"]


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("name", ["a.csv", "b.md"])
def test_stale_names_the_file_whose_content_changed(name, old, monkeypatch):
    paths = [write("a.csv", "q\n@b.md\n"), write("b.md", "one")]
    for path in paths if old else ():
        os.utime(path, (1e9, 1e9))
    cases, path = ev.load_cases("a.csv"), Path(name).resolve()
    content = path.read_bytes()
    monkeypatch.chdir("..")
    assert cases.stale() is None
    path.write_bytes(content.upper())
    assert cases.stale() == cases[:1].stale() == name
    path.write_bytes(content)
    assert cases.stale() is None
    path.unlink()
    assert cases.stale() == name
