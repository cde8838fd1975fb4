"""What the first release wrote must open whole, on every Python, and an upgrade must bill nothing."""

import importlib
import shutil
import sys

import pandas as pd
import pytest
from pydantic_evals.evaluators import ToolCorrectness

import oryxnb as ev
from tests.support.data import CHECKOUT


@pytest.fixture
def pinned(project, monkeypatch):
    shutil.copytree(CHECKOUT / "tests/fixtures/v1", project, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(project)
    yield importlib.import_module("pinned")
    del sys.modules["pinned"]


def test_the_keys_are_as_they_were(pinned):
    plan = pinned.sweep.plan()
    assert (plan.cached_calls, plan.new_calls, plan.new_judge_calls, plan.new_scores) == (4, 0, 0, 0), plan


def test_stored_outputs_and_spans_can_be_scored_anew(pinned):
    options = {"cases": pinned.sweep._given["cases"], "prompt": ["prod", "v2"], "store": "store"}
    df = ev.sweep(pinned.answer, evaluators=[pinned.correct, ToolCorrectness(["weather"])], rescore=True, **options).df
    assert df[["correct", "ToolCorrectness"]].values.tolist() == [[False, True]] + [[True, True]] * 3
    assert pinned.CALLS == []


def test_the_history_the_labels_and_a_saved_result_open_whole(pinned):
    past = ev.load_run(ev.history(store="store")["run_id"][0], store="store")
    shutil.move("labels", "elsewhere")
    saved = ev.EvalResult.load("saved.parquet")
    expected, summary = saved.df, saved.summary()
    shutil.move("elsewhere", "labels")
    assert sorted(expected["correct_human"].dropna()) == [False, True]
    assert (saved.baseline, summary["value"].tolist()[:2]) == ("prod", [0.5, 1.0])
    for result in (past, pinned.sweep.result):
        pd.testing.assert_frame_equal(result.df, expected[result.df.columns])
        assert "correct_human" in result.df
        assert result.summary().equals(summary)
