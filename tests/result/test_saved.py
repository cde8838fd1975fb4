"""Saved results keep every setting, and refuse to load when they are damaged."""

import random
from pathlib import Path

import pandas as pd
import pytest

import oryxnb as ev
from oryxnb._core.run_info import RunInfo, Subset
from tests.support.sweeps import frame

FORMAT_2 = Path(__file__).parents[1] / "fixtures" / "saved_v2.parquet"


def with_every_setting():
    """What `FORMAT_2` was saved from."""
    df = frame("output", a=list("xxyzxyzzxy") * 2, b=list("xyyzxxzyxy") * 2)
    df = df.assign(expected=list("xxyzxyzxxy") * 4, document=[n % 20 // 2 for n in range(40)])
    df = df.assign(task_duration_s=[n / 10 for n in range(40)], grade=[1 + n % 5 for n in range(40)])
    return ev.EvalResult(
        df,
        metric=[ev.Metric.f1("macro F1"), ev.Metric("grade", "grade", scale=(1, 5))],
        guardrail=[
            ev.Metric.recall("recall", lambda df: df["output"] == "x", lambda df: df["expected"] == "x", budget=0.7),
            ev.Metric.quantile("median time", "task_duration_s", 0.5, budget=5),
        ],
        cluster="document",
        facts=RunInfo(subset=Subset(how="limit", cases=20, of=90)),
    )


@pytest.mark.parametrize("saved", [lambda result: result.save(), lambda _: FORMAT_2])
def test_every_setting_is_kept(saved):
    result = with_every_setting()
    loaded = ev.EvalResult.load(saved(result))
    assert (str(loaded), loaded.metric) == (str(result), result.metric)
    pd.testing.assert_frame_equal(loaded.summary(), result.summary())
    assert "in 10 clusters by document" in str(loaded)


def test_a_long_frame_keeps_columns_that_start_empty():
    late = {"note": "café", "parts": ["a", 1], "broken": "\ud800", "nothing": None}
    df = frame(a=[True, False] * 3_000)
    for name, value in late.items():
        df[name] = pd.Series([None] * 5_999 + [value], dtype=object)
    result = ev.EvalResult(df, metric="correct")
    pd.testing.assert_frame_equal(ev.EvalResult.load(result.save()).df, result.df)


def test_a_flipped_bit_never_loads_as_other_data():
    result = with_every_setting()
    path, draws = result.save(), random.Random(0)
    whole, refused = path.read_bytes(), 0
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[draws.randrange(len(whole))] ^= 1 << draws.randrange(8)
        path.write_bytes(damaged)
        try:
            assert str(ev.EvalResult.load(path)) == str(result)
        except ev.StoreError:
            refused += 1
    assert refused > 290


def test_a_save_that_fails_leaves_the_previous_file():
    path = with_every_setting().save()
    with pytest.raises(ev.SetupError, match="cannot be saved"):
        ev.EvalResult(frame(a=[True]).assign(odd=[object()])).save(path)
    assert ev.EvalResult.load(path).arms == ["a", "b"]


def test_a_saved_result_is_plain_parquet():
    assert pd.read_parquet(with_every_setting().save())["arm"].nunique() == 2
