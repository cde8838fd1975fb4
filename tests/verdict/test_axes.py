"""`by_axis()` and the heat map."""

import warnings

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import stats

import oryxnb as ev
from oryxnb._core.run_info import RunInfo, Tries
from tests.review.test_confusion import listed
from tests.support import views
from tests.support.grids import grid_result, holm
from tests.support.sweeps import HOSTILE

AXES = {"size": [200, 800], "k": [1, 3, 10]}
CASES = [{"name": f"c{n}", "rank": n} for n in range(40)]


def found(inputs, size, k):
    return inputs["rank"] < {1: 10, 3: 30, 10: 32}.get(k, 0) + (size == 800)


def swept(**options):
    return ev.sweep(found, **{"cases": CASES, "metric": "output", "confirm": False} | AXES | options)


def rates(table, cases=100):
    """Scores in which each arm passes the first cases, at its rate."""
    return np.arange(cases) < np.array(table)[..., None] * cases


def test_a_sweep_shows_which_axis_matters_also_once_saved():
    result = swept(baseline="size=800, k=3")
    df = result.by_axis()
    assert df.columns.tolist() == ["axis", "value", "versus", "difference", "low", "high", "p", "significant"]
    rows = df[["axis", "value", "versus", "significant"]].values.tolist()
    assert rows == [["size", 200, 800, False], ["k", 1, 3, True], ["k", 10, 3, False]]
    assert df["difference"].tolist() == pytest.approx([-0.025, -0.5, 0.05])
    pd.testing.assert_frame_equal(ev.EvalResult.load(result.save()).by_axis(), df)


def test_the_figures_are_paired_t_tests_on_case_means_with_three_axes_and_repeats():
    scores = np.random.default_rng(0).normal(5, 1, (2, 3, 2, 30, 2)) + np.array([0, 0.1, 0.5])[:, None, None, None]
    df = grid_result(scores, AXES | {"model": ["a", "b"]}).by_axis()
    means = [np.moveaxis(scores.mean(-1), axis, 0).mean(axis=(1, 2)) for axis in range(3)]
    tests = [stats.ttest_rel(value, by_value[0]) for by_value in means for value in by_value[1:]]
    assert df[["low", "high"]].to_numpy() == pytest.approx(np.array([test.confidence_interval() for test in tests]))
    assert df["p"].tolist() == pytest.approx(holm([test.pvalue for test in tests]))


def test_one_axis_agrees_with_the_verdict_clusters_included():
    scores = np.random.default_rng(0).random((3, 60)) < np.repeat(np.random.default_rng(1).random((3, 6)), 10, axis=1)
    results = [grid_result(scores, {"k": [1, 3, 10]}, by, baseline="k=1") for by in (None, np.arange(60) // 10)]
    for result in results:
        assert result.by_axis()[["low", "p"]].to_numpy() == pytest.approx(result.deltas()[["low", "p"]].to_numpy())
    assert (results[0].by_axis()["low"] > results[1].by_axis()["low"]).all()


def test_an_axis_whose_best_value_depends_on_another_has_no_effect():
    result = grid_result(rates([[0.1, 0.5, 0.9], [0.4, 0.5, 0.6]]), AXES)
    with pytest.warns(UserWarning, match="The best value of size depends on k"):
        df = result.by_axis()
    assert df["significant"].tolist() == [False, True, True]
    assert df.iloc[0][["difference", "low", "high", "p"]].isna().all()
    assert "| size=800 | 200 | \\- | \\- | depends on k |" in result.report("r.md").read_text()


def test_which_value_is_best_follows_the_metrics_direction():
    scores = rates([[0.1, 0.5, 0.9], [0.1, 0.9, 0.5]])
    with pytest.warns(UserWarning, match="The best value"):
        assert grid_result(scores, AXES).by_axis()["p"].isna().all()
    errors = grid_result(scores, AXES, metric=ev.Metric("errors", "score", higher_is_better=False))
    text = errors.report("r.md").read_text()
    assert "best value of k" not in text
    assert "10.0% (lowest)" in text
    assert text.count("| worse |") == 2


def test_a_dependence_on_two_axes_together_is_found():
    parity = np.indices((2, 2, 2)).sum(axis=0) % 2
    with pytest.warns(UserWarning, match="depends on") as caught:
        grid_result(rates(0.3 + 0.4 * parity), dict.fromkeys("abc", (0, 1))).by_axis()
    assert "The best value of a depends on b and c" in str(caught[0].message)


def test_cases_that_an_arm_did_not_measure_are_left_out_of_all_and_named():
    scores = rates([[0.2, 0.8], [0.2, 0.8]]).astype(float)
    scores[1, 1, -2:] = np.nan  # Hard cases, whose absence would flatter size=800.
    with pytest.warns(UserWarning, match=r"leave out 2 cases that some arms did not measure \(98, 99\)"):
        df = grid_result(scores, {"size": [200, 800], "k": [1, 3]}).by_axis()
    assert df["difference"].tolist() == pytest.approx([0, 60 / 98])
    assert df["significant"].tolist() == [False, True]


def test_an_effect_that_rests_on_unscored_rows_is_not_significant():
    scores = rates([[0.5, 0.6], [0.5, 0.6]]).astype(float)
    scores[:, 1, :20] = np.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        effect = grid_result(scores, {"size": [200, 800], "k": [1, 3]}).by_axis().iloc[1]
    assert (effect["p"] < 0.05, effect["significant"]) == (True, False)
    assert "k=3 disappears with the unscored rows" in str(caught[-1].message)


def test_tries_discount_a_gain_and_never_a_loss():
    df = grid_result(rates([[0.4, 0.5, 0.6]] * 2), AXES).df
    facts = RunInfo(axes=tuple(AXES), tries=Tries(count=100, versions=100))
    effects = ev.EvalResult(df, metric="score", baseline="size=200, k=3", facts=facts).by_axis()
    assert effects["significant"].tolist() == [False, True, False]


def test_picked_cases_are_not_tested():
    result = ev.Sweep(found, cases=CASES, metric="output", **AXES).run(only=[f"c{n}" for n in range(30)], confirm=False)
    assert result.by_axis()["p"].isna().all()


def test_none_is_a_value_and_an_arm_with_no_axis_is_beside_the_grid():
    result = swept(k=[None, 3], cases=CASES[:5])
    assert result.by_axis()[["value", "versus"]].values.tolist() == [[800, 200], [3, None]]
    df = pd.concat([result.df, result.df.head(5).assign(arm="prod", size=None, k=None)])
    beside = ev.EvalResult(df, metric="output", baseline="prod", facts=RunInfo(axes=tuple(AXES)))
    assert beside.by_axis()["difference"].tolist() == result.by_axis()["difference"].tolist()


def test_what_has_no_effects_is_refused_with_the_reason():
    result = swept()
    arms = {"a": {"size": 200, "k": 1}, "b": {"size": 800, "k": 3}}
    df, facts = result.df, result.facts

    def judged(df=df, metric="output"):
        return ev.EvalResult(df, metric=metric, facts=facts)

    refused = {
        "no arm has size=200, k=3": ev.sweep(found, cases=CASES, metric="output", arms=arms, confirm=False),
        "'size=800, k=10' has no calls yet": judged(df[df["arm"] != "size=800, k=10"]),
        "no case has a value": judged(df.assign(output=df["output"].where(df["k"] != 1))),
        "no axis with two values": ev.EvalResult(df, metric="output"),
        "not one grid": ev.combine(before=result, after=result),
        "needs a metric": judged(metric=None),
        "all the cases at once": judged(metric=ev.Metric.quantile("p95", "task_duration_s", 0.95)),
        "different cases in different arms": judged(metric=ev.Metric("m", "input_rank", where="output")),
        "without race=": swept(race=True, cases=[{"name": str(n), "rank": n % 40} for n in range(120)], name="race"),
    }
    for reason, other in refused.items():
        with pytest.raises(ev.SetupError, match=reason):
            other.by_axis()
    assert "all the cases at once" in refused["all the cases at once"].report("r.html").read_text()


def test_the_widget_and_the_reports_show_the_same_heat_map():
    result = swept(baseline="size=200, k=1")
    widget = ev.widget(result)
    views.press(widget, "Axes")
    figures = ["25.0% baseline", "75.0%", "80.0%", "27.5%", "77.5%", "82.5% highest"]
    for page in (views.page(widget), BeautifulSoup(result.report("r.html").read_text(), "html.parser")):
        assert [cell.get_text() for cell in page.select(".oryx-heat tbody td")] == figures
        assert "k=31+50.0 points" in page.get_text()
    assert "| size=800 | 27.5% | 77.5% | 82.5% (highest) |" in result.report("r.md").read_text()
    views.press(widget, "^size=800, k=3: 77.5%")
    assert "scored in size=800, k=3" in views.text(widget)
    assert "c0" in listed(widget)
    assert "Axes" not in views.buttons(ev.widget(swept(size=200)))


def test_values_stay_text():
    result = grid_result(rates([[0.2, 0.8], [0.8, 0.2]]), {HOSTILE: [HOSTILE, "b"], "k": [1, 3]})
    widget = ev.widget(result)
    views.press(widget, "Axes")
    assert not views.page(widget).select("script, think, img")
    assert "<script>" not in result.report("r.md").read_text().partition("**score**\n\n|  |")[2]
