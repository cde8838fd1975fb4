import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import oryxnb as ev
from oryxnb._result.result_state import result_state
from tests.support.sweeps import kinds

STARS = ev.Metric("quality", "stars", scale=(1, 5))
FIXTURE = Path(__file__).parents[1] / "fixtures" / "v2" / "labels"


def graded(metric=STARS, flattery=1, cases=60, **options):
    """Each output spells its true grade, which is the same in both arms. The judge flatters `a`."""
    truth = np.tile(np.arange(cases) % 4 + 1, 2)
    df = pd.DataFrame({"arm": np.repeat(["a", "b"], cases), "case_name": np.tile(np.arange(cases), 2)})
    df["output"] = [f"{arm} {grade}" for arm, grade in zip(df["arm"], truth, strict=True)]
    df["stars"] = truth + flattery * (df["arm"] == "a")
    return ev.EvalResult(df.assign(unit=(df["stars"] - 1) / 4), metric=metric, **options)


def grade(annotator, count, shift=0):
    for _ in range(count):
        annotator.label(int(annotator.current.output[-1]) + shift)


def test_the_corrected_mean_decides_the_verdict():
    result = graded()
    assert result.verdict().winner == "a"
    grade(result.annotate(), 40)
    assert result.corrected()[["observed", "value"]].to_numpy() == pytest.approx(np.array([[3.5, 2.5], [2.5, 2.5]]))
    assert (result.verdict().winner, "labels_disagree" in kinds(result)) == (None, True)
    assert "on average is 0.5 higher" in str(result)
    assert ev.EvalResult.load(result.save()).corrected().equals(result.corrected())


def test_a_floor_that_only_the_grades_break_fails_the_gate():
    result = graded(ev.Metric("quality", "stars", scale=(1, 5), budget=3), baseline="b")
    assert result.verdict().gate().code == 0
    grade(result.annotate(), 40)
    assert (result.verdict().gate().code, "corrected_over_budget" in kinds(result)) == (1, True)


def test_the_corrected_mean_is_the_regression_estimate_and_kappa_is_scikit_learns():
    from sklearn.metrics import cohen_kappa_score

    draws = np.random.default_rng(0)
    people = draws.integers(1, 6, 400)
    judge = np.clip(people + draws.integers(-1, 3, 400), 1, 5)
    df = pd.DataFrame({"arm": "a", "case_name": range(400), "stars": judge})
    df["stars_human"] = pd.Series(people[:100])
    result, line = ev.EvalResult(df, metric=STARS), stats.linregress(judge[:100], people[:100])
    row, residuals = result.corrected().iloc[0], people[:100] - line.slope * judge[:100]
    assert row["value"] == pytest.approx(people[:100].mean() + line.slope * (judge.mean() - judge[:100].mean()))
    half = stats.t.ppf(0.975, 98) * np.sqrt(residuals.var() / 100 + line.slope**2 * judge.var() / 400)
    assert half < row["high"] - row["value"] < 1.1 * half
    aligned = next(each.alignment for each in result.verdict().findings if each.kind == "judge_alignment")
    assert aligned.kappa == pytest.approx(cohen_kappa_score(judge[:100], people[:100], weights="quadratic"))


def test_a_score_from_0_to_1_is_put_on_peoples_scale():
    result = graded(ev.Metric("quality", "unit", scale=(1, 5)), flattery=0)
    grade(annotator := result.annotate(), 40)
    assert annotator.alignment.kappa == pytest.approx(1)
    assert result.corrected()["value"].tolist() == pytest.approx([2.5, 2.5])


def test_a_judge_on_another_scale_is_corrected_and_has_no_kappa():
    result = graded(ev.Metric("quality", lambda df: 20 * df["stars"], scale=(1, 5)))
    grade(annotator := result.annotate(), 40)
    assert np.isnan(annotator.alignment.kappa)
    assert result.corrected()["value"].tolist() == pytest.approx([2.5, 2.5])
    assert "not on the scale 1 to 5" in str(result)


def test_people_alone_can_grade_and_two_peoples_grades_are_averaged():
    result = graded(ev.Metric("quality", "quality_human", scale=(1, 5)), cases=4)
    grade(result.annotate(annotator="first"), 8)
    grade(result.annotate(annotator="second"), 8, shift=1)
    assert result.summary()["value"].tolist() == [3.0, 3.0]
    assert "first and second agree on 0 of 8 outputs: weighted kappa 0.71" in str(result)


@pytest.mark.parametrize("answer", [0, 6, 2.5, True, "4", None, float("nan")])
def test_a_grade_is_a_whole_number_on_the_scale(answer):
    with pytest.raises(ev.ArgumentError, match="from 1 to 5"):
        graded().annotate().label(answer)


def test_grades_on_another_scale_are_left_out_and_named():
    grade(graded().annotate(), 20)
    wider = graded(ev.Metric("quality", "stars", scale=(1, 10)))
    assert wider.corrected()["n_labels"].sum() == 0
    assert "labels on 20 outputs that were given on another scale" in str(wider)
    assert wider.annotate().progress["a"] == (0, 60)


def test_grades_are_imported():
    Path("grades.csv").write_text("case_name,arm,grade\n0,a,4\n1,a,2.0\n")
    result = graded()
    assert result.import_labels("grades.csv", random=True) == 2
    assert result.df["stars_human"][:2].tolist() == [4, 2]
    Path("grades.csv").write_text("case_name,arm,grade\n0,a,6\n1,a,pass\n")
    with pytest.raises(ev.CaseFileError, match=r"(?s)row 2: '6' is not a grade.*row 3"):
        result.import_labels("grades.csv")


def test_version_2_files_open():
    shutil.copytree(FIXTURE, "labels")
    result = graded(cases=4)
    assert result.df["stars_human"].dropna().sort_values().tolist() == [1, 2, 5]
    assert sorted(label.score for label in result_state(result).data.facts.pair_labels) == [0.5, 1.0, 1.0]
    assert {json.loads(line)["v"] for line in Path("labels/preferred_human.jsonl").read_text().splitlines()} == {2}
