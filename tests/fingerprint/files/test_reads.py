"""However a file is read or a folder is listed, a change to it is billed or the file is named."""

import glob
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import oryxnb as ev
from tests.support.sweeps import numbers


@pytest.fixture
def elsewhere(tmp_path_factory, monkeypatch):
    """A folder outside the project and outside the temporary folder, which is reached through a link."""
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "temp").mkdir()
    (folder / "link").symlink_to(folder / "temp")
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "link"))
    return folder


def ran(target, due=0, **options):
    sweep = ev.Sweep(target, cases=numbers(3), concurrency=1, **options)
    assert sweep.run(confirm=False).df["error"].isna().all()
    assert sweep.plan().new_calls == due
    return sweep


def write(path, text="a\n1\n"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def read_in_mode(mode):
    def target(n):
        with open("notes/a.csv", mode) as file:
            file.seek(0)
            return file.read()

    return target


@pytest.mark.parametrize(
    ("path", "target"),
    [
        (".config/a.csv", lambda n: Path(".config/a.csv").read_text()),
        (".cache/a.csv", lambda n: len(pd.read_csv(".cache/a.csv"))),
        (".envelope.txt", lambda n: Path(".envelope.txt").read_text()),
        ("notes/a.csv", read_in_mode("r+")),
        ("notes/a.csv", read_in_mode("a+")),
    ],
)
def test_an_edit_to_a_projects_file_is_billed(path, target):
    write(path)
    sweep = ran(target)
    assert sweep.plan().untracked == ()
    write(path, "a\n2\n")
    assert sweep.plan().reasons == (f"default: {path} changed",)


@cache
def listed_once(root):
    return os.listdir("notes/old")


@pytest.mark.parametrize(
    "target",
    [
        lambda n: [names for _, _, names in os.walk("notes")],
        lambda n: [entry.name for entry in os.scandir("notes/old")],
        lambda n: [path.name for path in Path("notes/old").iterdir()],
        lambda n: [path.name for path in Path("notes").rglob("*.md")],
        lambda n: glob.glob("old/*.md", root_dir="notes"),
        lambda n: listed_once(os.getcwd()),
    ],
    ids=["walk", "scandir", "iterdir", "rglob", "root_dir", "cached"],
)
def test_a_new_file_in_a_listed_folder_is_billed(target):
    write("notes/old/a.md")
    sweep = ran(target)
    write("notes/old/b.md")
    assert sweep.plan().new_calls == 3
    assert ["b.md" in str(output) for output in sweep.run(confirm=False).df["output"]] == [True] * 3


@pytest.mark.parametrize("target", [lambda n: glob.glob("notes/*.md"), lambda n: len([*Path("notes").rglob("*.md")])])
def test_a_file_that_a_glob_does_not_match_bills_nothing(target):
    write("notes/a.md")
    sweep = ran(target)
    write("notes/b.txt")
    assert sweep.plan().new_calls == 0


def test_what_is_outside_the_project_is_due_until_it_is_watched(elsewhere):
    write(table := elsewhere / "data" / "a.csv")
    write("other.txt")

    def target(n):
        return len(pd.read_csv(table)) + len(os.listdir(table.parent))

    named = (f"{table} (outside the project)", f"the files matching {table.parent}/* (outside the project)")
    for watch in ((), "other.txt"):
        assert ran(target, due=3, watch=watch).plan().untracked == named
    assert ran(target, watch=str(table.parent)).plan().untracked == ()


def test_a_file_that_the_code_reads_and_then_writes_is_due_until_it_is_ignored():
    def target(n):
        with open("count.txt", "r+") as file:
            file.write(file.read())

    write("count.txt")
    assert ran(target, due=3).plan().untracked == ("count.txt (which the code both reads and writes)",)
    assert ran(target, ignore=["count.txt"]).plan().untracked == ()


def test_a_file_that_a_calls_thread_reads_is_followed():
    def target(n):
        with ThreadPoolExecutor() as pool:
            return pool.submit(Path("prompt.txt").read_text).result()

    write("prompt.txt", "old")
    sweep = ran(target)
    write("prompt.txt", "new")
    assert sweep.plan().reasons == ("default: prompt.txt changed",)


def test_a_calls_scratch_files_are_no_input(elsewhere):
    def target(n):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "draft.txt").write_text("draft")
            return Path(folder, "draft.txt").read_text(), os.listdir(folder)

    assert ran(target).plan().untracked == ()


def test_a_temporary_file_is_followed_while_it_lasts(elsewhere):
    write(table := elsewhere / "link" / "a.csv")
    sweep = ran(lambda n: len(pd.read_csv(table)))
    write(table, "a\n2\n")
    assert (sweep.plan().new_calls, sweep.plan().untracked) == (3, ())
    table.unlink()
    assert sweep.plan().new_calls == 0


def test_a_project_is_itself_through_a_link(project, elsewhere):
    write("notes/a.md")
    (link := elsewhere / "project").symlink_to(project)
    sweep = ran(lambda n: [path.read_text() for path in (link / "notes").iterdir()])
    assert sweep.plan().untracked == ()
    write("notes/b.md")
    assert sweep.plan().reasons == ("default: the files matching notes/* changed",)


def test_every_earlier_text_of_a_file_keeps_its_calls_until_a_reset():
    write("prompt.txt", "first")
    sweep = ran(lambda n: Path("prompt.txt").read_text())
    for text in ("second", "third"):
        write("prompt.txt", text)
        assert sweep.run(confirm=False).new_calls == 3
    write("prompt.txt", "first")
    assert sweep.run().df["output"].tolist() == ["first"] * 3
    sweep.run(confirm=False, reset=True)
    write("prompt.txt", "second")
    assert sweep.plan().new_calls == 3
