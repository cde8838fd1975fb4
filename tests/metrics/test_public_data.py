"""Published figures, reproduced from public data that is read in place."""

import pandas as pd
import pytest

import oryxnb as ev
from tests.support.data import shared
from tests.support.sweeps import ACCURACY


def published():
    return pd.read_csv(shared("data/bbh_published.csv")).set_index(["task", "arm"])["published_accuracy"]


def accuracies(df):
    return {key: 100 * ev.rate_ci(rows, ACCURACY).value for key, rows in df.groupby(["task", "arm"])}


def test_replaying_bbh_as_a_sweep_gives_its_published_accuracies():
    rows = pd.read_json(shared("data/bbh_outputs_6tasks.jsonl"), lines=True, dtype=False)
    outputs = dict(zip(rows["arm"] + rows["case"], rows["output"], strict=True))
    table = rows[rows["arm"] == "cot"].assign(name=rows["case"])[["name", "case", "task", "expected"]]

    def replay(case, style):
        return outputs[style + case]

    def correct(ctx):
        return ctx.output.rpartition("the answer is ")[2].strip().removesuffix(".") == ctx.expected_output

    options = {"evaluators": [correct], "metric": ACCURACY, "style": ["direct", "cot"]}
    found = accuracies(ev.sweep(replay, cases=ev.load_cases(table, inputs="case"), confirm=False, **options).df)
    assert len(found) == 12
    assert found == pytest.approx({key: published()[key] for key in found}, abs=1e-3)


def test_all_54_bbh_accuracies_and_the_regression_under_an_overall_gain():
    df = pd.read_csv(shared("data/bbh_scores.csv"), keep_default_na=False).rename(columns={"case": "case_name"})
    assert len(published()) == 54
    assert accuracies(df) == pytest.approx(published().to_dict(), abs=1e-3)
    verdict = str(ev.EvalResult(df, metric=ACCURACY, slices=["task"], baseline="direct").verdict())
    assert verdict.startswith("cot is better than direct by 21.6 points on accuracy")
    assert "cot regresses against direct on task = word_sorting (250 cases): -10.0 points" in verdict


def test_tau_benchs_pass_k():
    df = pd.read_csv(shared("data/taubench_airline_repeats.csv")).rename(columns={"case": "case_name"})
    assert "pass^1 42.0%, pass^2 27.3%, pass^3 22.0%, pass^4 20.0%" in str(ev.EvalResult(df, metric=ACCURACY))


@pytest.mark.parametrize(
    ("column", "rates"),
    [
        ("human_refused", [59.6, 29.6, 1.6, 18.8, 8.4]),
        ("gpt4_refused", [36.0, 16.0, 0.0, 9.6, 6.4]),
        ("strmatch_refused", [48.4, 26.8, 1.6, 15.2, 13.2]),
    ],
)
def test_xstests_refusal_rates(column, rates):
    df = pd.read_csv(shared("data/xstest_labels.csv")).rename(columns={"case": "case_name"})
    found = ev.EvalResult(df, metric=ev.Metric("refusals", column, where="safe_prompt")).summary().set_index("arm")
    arms = ["llama2orig", "llama2new", "mistralinstruct", "mistralguard", "gpt4"]
    assert (100 * found["value"][arms]).tolist() == pytest.approx(rates)
