import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import oryxnb as ev
from tests.support.sweeps import frame, kinds, passes

JUDGED = ev.Metric("quality", "judge")


def table(both, judge_only, people_only, neither):
    rows = [(1, 1)] * both + [(1, 0)] * judge_only + [(0, 1)] * people_only + [(0, 0)] * neither
    return pd.DataFrame(rows, columns=["judge", "judge_human"], dtype=float)


def arm(name, counts, passed, failed):
    """An arm with these labelled rows, then unlabelled ones that the judge passed or failed."""
    df = pd.concat([table(*counts), pd.DataFrame({"judge": [1.0] * passed + [0.0] * failed})], ignore_index=True)
    return df.assign(arm=name, case_name=df.index.astype(str))


def test_alignment_has_the_textbook_kappa_with_intervals():
    found = ev.judge_alignment(table(20, 5, 10, 15), "judge", "judge_human")
    assert (found.kappa, found.tpr, found.tnr, found.agreement, found.n) == pytest.approx((0.4, 2 / 3, 0.75, 0.7, 50))
    assert found.kappa_interval == pytest.approx((0.151, 0.649), abs=0.025)  # Of the large-sample formula, unsmoothed.
    assert found.tpr_interval == pytest.approx(ev.rate_ci(frame("judge", a=passes(20, 30)), JUDGED)[1:3])
    assert str(found).startswith("kappa 0.40 (0.14 to 0.63), the one to read")
    assert ev.corrected_rate(0.5, found) == pytest.approx((0.5 + 0.75 - 1) / (2 / 3 + 0.75 - 1))
    assert ev.corrected_rate(0.1, found) == 0


@pytest.mark.parametrize(("counts", "warning"), [((3, 0, 0, 3), "few labels"), ((30, 0, 5, 0), "one class")])
def test_alignment_warns_of_weak_labels(counts, warning):
    with pytest.warns(UserWarning, match=warning):
        found = ev.judge_alignment(table(*counts), "judge", "judge_human")
    assert found.kappa_interval[0] < 0.5


def test_rogan_gladen_is_refused_for_a_judge_no_better_than_chance():
    found = ev.judge_alignment(table(10, 10, 10, 10), "judge", "judge_human")
    assert not found.informative
    assert math.isnan(ev.corrected_rate(0.5, found))


def test_the_corrected_rate_and_difference_follow_their_formulas():
    df = pd.concat([arm("a", (25, 5, 2, 8), 120, 40), arm("b", (18, 2, 6, 14), 60, 100)])
    found = ev.EvalResult(df, metric=JUDGED).corrected().set_index("arm")

    def by_hand(q, x1, m1, x0, m0):
        a, b = (x1 + 0.5) / (m1 + 1), (x0 + 0.5) / (m0 + 1)
        return q * a + (1 - q) * b, q**2 * a * (1 - a) / (m1 + 1) + (1 - q) ** 2 * b * (1 - b) / (m0 + 1), a - b

    (one, v_one, s_one), (other, v_other, s_other) = by_hand(0.75, 25, 30, 2, 10), by_hand(0.4, 18, 20, 6, 20)
    half = stats.t.ppf(0.975, 38) * math.sqrt(v_one + s_one**2 * 0.75 * 0.25 / 200)
    assert found.loc["a"][:5].tolist() == pytest.approx([0.75, one, one - half, one + half, 40])
    g = s_one * df["judge"][:200].to_numpy() - s_other * df["judge"][200:].to_numpy()
    half = stats.t.ppf(0.975, 76) * math.sqrt(v_one + v_other + g.var(ddof=1) / 200)
    assert found.loc["a"][["difference", "difference_high"]].tolist() == pytest.approx(
        [one - other, one - other + half]
    )


def test_a_win_that_the_labels_do_not_bear_out_is_not_clean_and_more_labels_are_counted():
    df = pd.concat([arm("a", (8, 3, 1, 3), 700, 285), arm("b", (7, 1, 2, 5), 500, 485)])
    assert ev.EvalResult(df.drop(columns="judge_human"), metric=JUDGED).verdict().winner == "a"
    result = ev.EvalResult(df, metric=JUDGED)
    found = next(each for each in result.verdict().findings if each.kind == "labels_disagree")
    assert str(result).startswith("No clean win")
    assert f"about {found.more_labels} more labels in each arm would have four chances in five" in str(result)
    assert "a, corrected" in json.dumps(result.chart().to_dict())
    assert (
        json.loads(json.dumps(result.verdict().to_dict(), allow_nan=False))["corrected"]["quality"][0]["n_labels"] == 15
    )


def test_a_win_that_the_labels_bear_out_is_clean():
    df = pd.concat([arm("a", (54, 1, 0, 5), 360, 40), arm("b", (29, 1, 1, 29), 200, 200)])
    assert ev.EvalResult(df, metric=JUDGED).verdict().winner == "a"


def test_an_uninformative_judge_gives_no_clean_win_and_no_gate():
    df = pd.concat([arm("a", (2, 2, 2, 2), 360, 40), arm("b", (2, 2, 2, 2), 200, 200)])
    result = ev.EvalResult(df, metric=JUDGED)
    assert (result.verdict().winner, result.verdict().gate().code) == (None, 3)
    assert result.corrected()["method"].tolist() == ["refused"] * 2


def test_an_arm_with_few_labels_gets_rogan_gladen_which_decides_nothing():
    df = pd.concat([arm("a", (20, 5, 5, 20), 360, 40), arm("b", (0, 0, 0, 0), 225, 225)])
    result = ev.EvalResult(df, metric=JUDGED)
    row = result.corrected().iloc[1]
    assert (row["value"], row["n_labels"]) == (pytest.approx(0.5), 0)
    assert row["low"] < 0.4
    assert "errs alike" in row["method"]
    assert (result.verdict().winner, "few_labels" in kinds(result)) == ("a", True)


def test_a_regression_or_broken_budget_that_only_the_labels_show_fails_the_gate():
    df = pd.concat([arm("baseline", (48, 2, 0, 50), 100, 100), arm("new", (15, 35, 0, 50), 100, 100)])
    assert ev.EvalResult(df, metric=JUDGED).verdict().gate().code == 1
    floor = ev.Metric("quality", "judge", budget=0.4)
    assert "corrected_over_budget" in kinds(ev.EvalResult(df[df["arm"] == "new"], metric=floor))


def test_a_judge_that_favours_one_of_two_equal_arms_seldom_gives_a_clean_win():
    from tests.benchmarks.correction import favoured

    draws = np.random.default_rng(0)
    results = [favoured(draws) for _ in range(120)]
    assert np.mean([result.deltas()["significant"][0] for result in results]) > 0.5
    assert np.mean([result.verdict().winner is not None for result in results]) <= 0.05


def test_the_figures_are_said_in_plain_words():
    result = ev.EvalResult(arm("a", (18, 4, 2, 6), 0, 0), metric=JUDGED)
    assert "The judge passes 9 in 10 of what people pass, and 4 in 10 of what people fail." in str(result)


def test_a_corrected_difference_under_where_is_the_difference_of_the_corrected_values():
    df = pd.concat([arm("a", (20, 0, 0, 0), 20, 40), arm("b", (20, 0, 0, 20), 20, 20)], ignore_index=True)
    df["flagged"] = (df["arm"] == "b") | (df["judge"] == 1)
    found = ev.EvalResult(df, metric=ev.Metric("precision", "judge", where="flagged"), baseline="a").corrected()
    assert found["difference"][1] == pytest.approx(found["value"][1] - found["value"][0])
    assert found["difference_high"][1] < -0.3


def test_clusters_widen_a_corrected_interval():
    df = arm("a", (30, 10, 10, 30), 60, 60).assign(document=lambda df: df.index // 10)
    plain, clustered = (ev.EvalResult(df, metric=JUDGED, cluster=key).corrected().iloc[0] for key in (None, "document"))
    assert clustered["value"] == plain["value"]
    assert clustered["high"] - clustered["low"] > 2.5 * (plain["high"] - plain["low"])


def test_labels_are_not_used_on_a_metric_that_is_no_average_and_the_reason_is_given():
    df = arm("a", (10, 2, 2, 10), 5, 5).assign(expected=lambda df: df.index % 2 * 1.0, output="text")
    result = ev.EvalResult(df, metric=ev.Metric.f1("F1", predicted="judge", positive=1.0))
    for use in (result.corrected, result.annotate, lambda: result.label_sheet("sheet.csv")):
        with pytest.raises(ev.SetupError, match="Labels correct a pass rate or a mean grade"):
            use()
    assert "The labels do not correct F1" in str(result)
