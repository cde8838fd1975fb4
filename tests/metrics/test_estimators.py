"""Precision, recall, F1, quantiles, clusters and skewed means, against their references."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

import oryxnb as ev
from tests.support.sweeps import ACCURACY, frame, kinds, passes

Z = stats.norm.ppf(0.975)
PRECISION, RECALL = ev.Metric.precision("precision"), ev.Metric.recall("recall")
F1, MACRO = ev.Metric.f1("f1", positive=True), ev.Metric.f1("macro")
P95 = ev.Metric.quantile("p95", "task_duration_s", 0.95)


def agresti_coull(share, size, z=Z):
    centre = (share * size + z**2 / 2) / (size + z**2)
    half = z * math.sqrt(centre * (1 - centre) / (size + z**2))
    return max(centre - half, 0), min(centre + half, 1)


def classified(expected, **arms):
    df = frame("output", **arms)
    return df.assign(expected=[expected[int(name[1:])] for name in df["case_name"]])


def noisy(seed, cases=40, classes=4, repeats=1):
    draws = np.random.default_rng(seed)
    truth = draws.integers(classes, size=cases)

    def arm(skill):
        guesses = draws.integers(classes + 1, size=(cases, repeats))
        return np.where(draws.random((cases, repeats)) < skill, truth[:, None], guesses).tolist()

    return classified(truth.tolist(), a=arm(0.7), b=arm(0.4))


@pytest.mark.parametrize(("seed", "cases", "repeats"), [(0, 40, 1), (1, 6, 1), (2, 25, 3), (3, 3, 2)])
def test_values_are_scikit_learns(seed, cases, repeats):
    df = noisy(seed, cases, repeats=repeats).iloc[1:]
    positive = int(df["expected"].iloc[0])
    ours = [make(make.__name__, positive=positive) for make in (ev.Metric.precision, ev.Metric.recall, ev.Metric.f1)]
    summary = ev.EvalResult(df, metric=[*ours, MACRO]).summary()
    for arm, rows in df.groupby("arm"):
        truth, said = rows["expected"], rows["output"]
        theirs = sk.precision_recall_fscore_support(truth, said, labels=[positive], zero_division=0)[:3]
        macro = sk.f1_score(truth, said, labels=truth.unique(), average="macro", zero_division=0)
        assert summary[summary["arm"] == arm]["value"].tolist() == pytest.approx([*np.ravel(theirs), macro])
        assert MACRO.compute(rows).value == pytest.approx(macro)


def test_binary_intervals_follow_their_formulas():
    df = classified(passes(20, 50), a=passes(15, 20) + passes(3, 30))
    assert ev.rate_ci(df, PRECISION)[1:4] == pytest.approx((*agresti_coull(15 / 18, 18), 18))
    assert ev.rate_ci(df, RECALL)[1:4] == pytest.approx((*agresti_coull(15 / 20, 20), 20))
    assert ev.rate_ci(df, F1)[1:3] == pytest.approx([2 * end / (1 + end) for end in agresti_coull(15 / 23, 23)])


def test_macro_f1_and_its_difference_agree_with_leaving_each_case_out():
    df, n = noisy(5, cases=14, classes=5, repeats=2), 14

    def one_arm(arm):
        rows = df[df["arm"] == arm]
        value = MACRO.compute(rows).value
        left = np.array([MACRO.compute(rows[rows["case_name"] != f"c{case}"]).value for case in range(n)])
        size = min(n, (value * (1 - value) + 0.5 / n) / (left.var() * (n - 1) + 0.5 / n**2))
        assert ev.rate_ci(rows, MACRO)[1:3] == pytest.approx(agresti_coull(value, size))
        return value, *agresti_coull(value, size), left

    (a, a_low, a_high, a_left), (b, b_low, b_high, b_left) = one_arm("a"), one_arm("b")
    r = np.corrcoef(a_left, b_left)[0, 1] * n / (n + 10)
    below, above = (
        math.sqrt(x**2 + y**2 - 2 * r * x * y) for x, y in [(a - a_low, b_high - b), (a_high - a, b - b_low)]
    )
    found = ev.delta_ci(df, MACRO, "a", "b")
    assert found[:3] == pytest.approx((a - b, a - b - below, a - b + above))
    assert min(map(abs, ev.delta_ci(df, MACRO, "a", "b", confidence=1 - found.p)[1:3])) < 1e-5


@pytest.mark.parametrize("metric", [PRECISION, ev.Metric("precision", "expected", where="output")])
def test_a_precision_that_halves_is_a_regression_though_every_shared_row_agrees(metric):
    result = ev.EvalResult(classified(passes(40, 100), baseline=passes(40, 100), eager=passes(80, 100)), metric=metric)
    assert result.deltas().iloc[0][["value", "significant"]].tolist() == [-0.5, True]
    assert result.verdict().gate().code == 1
    regression = next(found for found in result.verdict().findings if found.kind == "regression")
    assert regression.cases == tuple(f"c{n}" for n in range(40, 80))


def test_a_mean_under_a_where_that_depends_on_the_output_is_compared_by_its_values():
    df = frame("size", baseline=[1.0, 2.0] * 20 + [9.0] * 20, new=[1.0, 2.0] * 20 + [9.0] * 20)
    df["kept"] = passes(40, 60) + [True] * 60
    found = ev.delta_ci(df, ev.Metric("size", "size", where="kept"), "new", "baseline")
    assert (found.value, found.spans_zero) == (pytest.approx(2.5), False)


def test_arms_with_the_same_eligible_cases_keep_the_paired_interval():
    df = classified(passes(30, 50), a=passes(25, 50), b=passes(18, 50))
    paired = ev.delta_ci(frame(a=passes(25, 30), b=passes(18, 30)), ACCURACY, "a", "b")
    assert ev.delta_ci(df, RECALL, "a", "b") == pytest.approx(paired)


def test_a_failed_call_is_unscored_and_leaves_both_arms_of_a_difference():
    df = classified(passes(20, 40), a=passes(20, 40), b=[None] * 10 + passes(10, 30))
    df["error"] = [None] * 40 + ["TimeoutError"] * 10 + [None] * 30
    result = ev.EvalResult(df, metric=F1, baseline="a")
    assert result.summary()[["value", "unscored"]].values.tolist() == [[1, 0], [1, 10]]
    assert (result.deltas()["value"][0], result.verdict().gate().code) == (0, 3)


def test_an_arm_that_never_flags_has_no_precision_to_claim():
    result = ev.EvalResult(classified(passes(5, 10), a=passes(5, 10), b=[False] * 10), metric=PRECISION)
    assert result.summary()[["value", "n"]].values.tolist() == [[1, 5], [0, 0]]
    assert "precision is NOT MEASURED for b: no output is True." in str(result)


def test_a_class_is_the_same_however_it_was_typed():
    assert RECALL.compute(classified(["yes", "No", "TRUE"], a=[True, False, False])).value == 0.5
    assert MACRO.compute(classified(["1", "2", "2"], a=[1, 2.0, 2])).value == 1
    assert ev.Metric.recall("r", positive="yes").compute(classified(["yes", "no"], a=[True, False])).value == 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ev.Metric.quantile("p", "s", 95), "0.95 for the p95"),
        (lambda: ev.Metric.precision("p", positive=None), "one class"),
        (lambda: ev.Metric.recall("r", budget=90), "between 0 and 1"),
        (lambda: ev.Metric.f1("f", human="people"), "neither"),
        (lambda: ev.Metric("m", "c", scale=(5, 1)), r"such as \(1, 5\)"),
        (lambda: ev.EvalResult(classified(["spam", "ham"], a=["ham"] * 2), metric=RECALL), "one of: spam, ham"),
        (lambda: ev.EvalResult(frame(a=[True]), metric=ACCURACY, cluster="document"), "cluster= needs the column"),
        (lambda: ev.EvalResult(frame(a=[True]), metric=3), "a column name, a Metric"),
    ],
)
def test_a_mistake_is_named(build, message):
    with pytest.raises(ev.SetupError, match=message):
        build()


@pytest.mark.parametrize(("size", "q"), [(100, 0.95), (72, 0.95), (31, 0.5), (400, 0.1)])
def test_a_quantile_is_numpys_between_the_binomials_order_statistics(size, q):
    values = np.random.default_rng(size).lognormal(size=size)
    low, high = stats.binom.ppf([0.025, 0.975], size, q).astype(int)
    found = ev.rate_ci(frame("s", a=values), ev.Metric.quantile("q", "s", q))
    assert found[:3] == pytest.approx((np.quantile(values, q), *np.sort(values)[[low - 1, high]]))


def test_a_p95_of_fifty_calls_has_no_upper_bound_and_says_what_it_takes():
    df = frame("task_duration_s", a=np.linspace(1, 2, 50), b=np.linspace(1, 3, 50))
    result = ev.EvalResult(df, metric=P95)
    assert (result.summary()["high"].tolist(), result.best().arm) == ([math.inf] * 2, "a")
    assert "s or more" in str(result)
    assert "it takes 72 independent cases" in str(result)


def test_repeats_that_are_all_alike_do_not_narrow_a_quantiles_interval():
    values, median = np.arange(41.0), ev.Metric.quantile("median", "s", 0.5)
    once, thrice = (ev.rate_ci(frame("s", a=[[each] * k for each in values]), median) for k in (1, 3))
    assert thrice[:3] == pytest.approx(once[:3], abs=1)


@pytest.mark.parametrize("metric", [MACRO, ev.Metric.precision("p", positive=1), ev.Metric.quantile("q", "s", 0.6)])
def test_a_slice_has_the_figures_of_its_own_rows(metric):
    df = noisy(7, cases=90, repeats=2).assign(s=np.random.default_rng(7).lognormal(size=360))
    df["topic"] = ["xyz"[int(name[1:]) % 3] for name in df["case_name"]]
    df["document"] = [int(name[1:]) // 6 for name in df["case_name"]]
    verdict = ev.EvalResult(df, metric=metric, slices=["topic"], cluster="document").verdict()
    weakest = [
        (found.arm, *each) for found in verdict.findings if found.kind == "weakest_slices" for each in found.slices
    ]
    assert weakest
    for arm, _, topic, estimate in weakest:
        own = df[(df["arm"] == arm) & (df["topic"] == topic)]
        assert estimate == pytest.approx(ev.rate_ci(own, metric, cluster="document"))


def test_a_clustered_rate_follows_its_formula():
    sizes, hits = np.array([4, 9, 6, 12, 5, 8, 7, 10, 3, 6]), np.array([4, 2, 5, 11, 1, 7, 3, 9, 0, 5])
    df = frame(a=[each for hit, size in zip(hits, sizes, strict=True) for each in passes(hit, size)])
    p, documents = hits.sum() / sizes.sum(), np.repeat(range(10), sizes)
    variance = ((hits - p * sizes) ** 2 / (1 - sizes / sizes.sum())).sum() / sizes.sum() ** 2
    freedom = sizes.sum() ** 2 / (sizes**2).sum() - 1
    found = ev.rate_ci(df.assign(input_document=documents), ACCURACY, cluster="document")
    assert found[1:3] == pytest.approx(agresti_coull(p, p * (1 - p) / variance, stats.t.ppf(0.975, freedom)))


def test_a_lead_on_a_few_documents_wins_only_if_clusters_are_ignored():
    df = frame(a=passes(100, 120), b=passes(60, 120)).assign(input_text=[f"{n // 20 % 6}" * 300 for n in range(240)])
    plain, clustered = (ev.EvalResult(df, metric=ACCURACY, cluster=key) for key in (False, "text"))
    assert (plain.verdict().winner, clustered.verdict().winner) == ("a", None)
    assert {"shared_input", "clustered_by_input"}.isdisjoint(kinds(plain) + kinds(clustered))
    assert "only 6 values of text" in str(clustered)
    more = next(found.more_cases for found in clustered.verdict().findings if found.kind == "undecided")
    assert more > 100


def test_one_text_for_every_case_is_no_cluster():
    assert "shared_input" not in kinds(
        ev.EvalResult(frame(a=passes(9, 30)).assign(input_rules="x" * 300), metric=ACCURACY)
    )


def test_a_skewed_mean_reaches_further_on_the_side_of_its_tail():
    values = np.random.default_rng(0).lognormal(0, 1.5, 30)
    error, t, a = stats.sem(values), stats.t.ppf(0.975, 29), stats.skew(values) / (3 * math.sqrt(30))
    hall = (np.cbrt(1 + 3 * a * (-t - a / 2)) - 1) / a
    found = ev.rate_ci(frame("s", a=values), ev.Metric("time", "s"))
    assert found[1:3] == pytest.approx((values.mean() - t * error, values.mean() - hall * error))
    assert -hall > t


def test_a_metric_may_be_a_column_or_a_list_whose_first_decides():
    df = frame(a=passes(90, 100), b=passes(60, 100)).assign(cost=[2.0] * 100 + [1.0] * 100)
    assert ev.EvalResult(df, metric=["correct", "cost"]).verdict().winner == "a"
    by_cost = ev.EvalResult(df, metric=["cost", "correct"])
    assert (by_cost.best().arm, by_cost.summary()["metric"].unique().tolist()) == ("b", ["cost", "correct"])
    assert isinstance(by_cost.metric, ev.Metric)


def test_with_no_metric_every_score_column_is_shown_and_no_winner_named():
    def scores(ctx):
        return {"long": len(ctx.output) > 1, "size": len(ctx.output), "kind": "text"}

    cases = ev.load_cases(pd.DataFrame({"text": ["a", "bb"], "level": [1, 2]}), inputs="text")
    result = ev.sweep(lambda text, k: text * k, cases=cases, evaluators=[scores], k=[1, 9], confirm=False)
    assert result.summary()["metric"].unique().tolist() == ["long", "size"]
    assert result.verdict().winner is None
    assert "metric='long'" in result.verdict().conclusion
