"""A store that oryxnb 26.12.29 wrote for apps that are not all fully read. Upgrading alone sends no request."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

import oryxnb as ev
from tests.support import replies
from tests.support.data import CHECKOUT


@pytest.fixture
def apps(project, provider, monkeypatch):
    shutil.copytree(CHECKOUT / "tests/fixtures/v2/apps", project, dirs_exist_ok=True)
    Path("store").rename(".oryxnb")
    monkeypatch.syspath_prepend(project)
    (module := importlib.import_module("stored_apps")).connect(provider.root)
    yield module
    del sys.modules["stored_apps"]


@pytest.mark.parametrize("name", ["plain", "unrecorded", "watched", "ignored"])
def test_work_that_is_fully_read_is_current(apps, name):
    assert apps.SWEEPS[name]().plan().is_empty
    assert apps.SWEEPS[name]().run().complete


def test_other_work_is_checked_on_its_replies(apps, provider):
    assert apps.SWEEPS["database"]().plan().to_check == 2
    assert (apps.SWEEPS["database"]().run(confirm=False).new_calls, provider.requests) == (0, [])
    apps.database.execute("UPDATE facts SET fact = 'It is wet.'")
    assert apps.SWEEPS["database"]().run(confirm=False).df["output"][0] == "It is wet. yes"


def test_every_run_opens(apps):
    runs = [ev.load_run(run_id) for run_id in ev.history()["run_id"]]
    assert [len(run.df) for run in runs] == [4, 2, 2, 2, 2]
    assert "Not tracked: database" in str(runs[3])


def test_a_header_that_changes_after_the_upgrade_is_billed(apps, provider):
    apps.SWEEPS["plain"]().plan()
    apps.connect(provider.root, team="another")
    assert (apps.SWEEPS["plain"]().plan().new_calls, apps.SWEEPS["plain"]().plan().new_judge_calls) == (4, 8)
    apps.connect(provider.root)
    assert apps.SWEEPS["plain"]().plan().is_empty


@pytest.mark.parametrize(("revision", "sent"), [("1", 0), ("2", 2)])
def test_its_replies_replay_until_what_is_watched_changes(apps, provider, revision, sent):
    Path("revision.txt").write_text(revision)
    apps.SWEEPS["watched"](lambda inputs, tone: apps.plain(inputs, tone).upper()).run(confirm=False)
    assert len(provider.requests) == sent


def test_its_replies_tell_which_snapshot_made_them(apps, provider):
    provider.answer = lambda request: (200, {}, replies.chat({"model": "gpt-4o-mini-2026-01-01"}, "new"))
    result = ev.sweep(apps.plain, cases=apps.CASES, tone=["dry", "new"], confirm=False)
    assert result.df["output"].tolist() == ["new"] * 4
