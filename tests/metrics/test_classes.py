"""Precision, recall and F1 on classes as files and models really give them."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import oryxnb as ev
from tests.support.data import shared
from tests.support.sweeps import correct
from tests.support.views import buttons, press, text

BINARY = [ev.Metric.precision("precision"), ev.Metric.recall("recall"), ev.Metric.f1("F1", positive=True)]


def values(result):
    return result.summary()["value"].tolist()


def classified(expected, output, **more):
    return pd.DataFrame({"arm": "a", "case_name": range(len(output)), "expected": expected, "output": output, **more})


def test_a_csv_of_zeros_and_ones_is_matched_by_booleans():
    cases = ev.load_cases(shared("inputs/zero-one-labels.csv"), expected="label")
    result = ev.sweep(lambda inputs: "WIN" in inputs["text"], cases=cases, metric=BINARY, confirm=False)
    assert values(result) == [1, 1, 1]
    assert result.confusion()["count"].tolist() == [2, 2]


@pytest.mark.parametrize("expected", [("1", "0"), ("1.0", "0.0"), ("yes", "no"), ("T", "F"), ("TRUE", "FALSE"), (1, 0)])
@pytest.mark.parametrize("output", [(True, False), (1, 0), (1.0, 0.0)])
def test_true_and_false_are_one_pair_of_classes_however_they_are_spelled(expected, output):
    result = ev.EvalResult(classified(expected, output), metric=[*BINARY, ev.Metric.f1("macro")])
    assert values(result) == [1, 1, 1, 1]


def test_a_list_is_a_set_of_labels():
    path = shared("inputs/label-sets.jsonl")
    assert values(ev.Sweep.from_outputs(path, outputs="tags", metric=ev.Metric.f1("F1")).run()) == [1]


@pytest.mark.parametrize(
    "written",
    [list, tuple, set, np.array, json.dumps, str, "; ".join, lambda x: str(np.array(x)), lambda x: f"[{', '.join(x)}]"],
)
def test_sets_of_labels_score_as_in_scikit_learn(written):
    draws, names = np.random.default_rng(0), np.array(["billing", "login", "shipping", "tone"])
    expected, output = ([draws.permutation(names[draws.random(4) < 0.4]).tolist() for _ in range(60)] for _ in range(2))
    df = classified(list(map(written, expected)), output)
    true, said = map(MultiLabelBinarizer(classes=names).fit_transform, (expected, output))
    for ours, theirs in [
        (ev.Metric.precision, metrics.precision_score),
        (ev.Metric.recall, metrics.recall_score),
        (ev.Metric.f1, metrics.f1_score),
    ]:
        summary = ev.EvalResult(df, metric=[ours("all"), ours("one", positive="login")]).summary()
        by_label = theirs(true, said, average=None)
        assert summary["value"].tolist() == pytest.approx([by_label.mean(), by_label[1]])
        assert summary["n_cases"][0] == 60


@pytest.mark.parametrize(
    ("expected", "output", "f1"),
    [
        ([[1, 0, 0], [0, 1, 1]], [[0, 1, 1], [1, 0, 0]], 0),
        (["[1 0 0]", "[0 1 1]"], [[True, False, False], [False, True, False]], 2 / 3),
        (["billing; shipping", "login"], ["shipping; billing", "login"], 1),
        (["Billing, refunds", "Billing, invoices"], ["Billing, invoices", "Billing, refunds"], 0),
        (["billing", "shipping", "billing"], ["billing, shipping", "shipping", "[billing]"], 0.5),
        (["TRUE", "FALSE"], ["true", "false"], 1),
    ],
)
def test_other_ways_to_write_classes(expected, output, f1):
    assert values(ev.EvalResult(classified(expected, output), metric=ev.Metric.f1("F1"))) == [pytest.approx(f1)]


def test_booleans_against_named_classes_are_refused():
    with pytest.raises(ev.SetupError, match="Say which is True"):
        ev.EvalResult(classified(["spam", "ham"], [True, False]), metric=BINARY)


def test_an_exact_match_that_fails_on_a_csvs_text_is_named():
    df = classified(["1", "0"], [1, 0], correct=False)
    assert "would match but for the expected value being text" in str(ev.EvalResult(df, metric="correct"))


def spam(target, **options):
    cases = [{"n": n, "expected": n % 4 < 2} for n in range(40)]
    return ev.sweep(target, cases=ev.load_cases(cases, inputs="n"), confirm=False, **options)


@pytest.mark.parametrize(
    ("target", "predicted"),
    [
        (lambda n: None if n % 2 else n % 4 < 2, "output"),
        (lambda n: "" if n % 2 else n % 4 < 2, "output"),
        (lambda n: {"spam": None if n % 2 else n % 4 < 2, "why": "?"}, "output_spam"),
        (lambda n: None if n % 2 else {"spam": n % 4 < 2}, "output_spam"),
        (lambda n: "Hm" if n % 2 else f"It is {n % 4 < 2}", lambda df: df["output"].str.extract("(True|False)")[0]),
    ],
)
def test_no_answer_is_a_miss(target, predicted):
    result = spam(target, metric=[ev.Metric.recall("recall", predicted), ev.Metric.precision("precision", predicted)])
    assert values(result) == [0.5, 1]
    assert result.summary()["unscored"].sum() == 0
    assert result.confusion(predicted)["count"].sum() == 40
    assert values(ev.EvalResult.load(result.save())) == values(ev.load_run(result.run_id)) == [0.5, 1]


def test_a_null_is_a_miss_in_macro_f1_and_a_failed_call_is_not():
    def target(n):
        return 1 / 0 if n == 0 else None if n % 2 else n % 4 < 2

    summary = spam(target, metric=ev.Metric.f1("F1")).summary()
    assert (summary["value"][0], summary["unscored"][0]) == (pytest.approx((18 / 28 + 20 / 30) / 2), 1)


def test_a_null_in_a_frame_that_records_no_errors_may_be_a_failed_call():
    df = classified([True, True], [True, None])
    assert values(ev.EvalResult(df, metric=BINARY[1])) == [1]
    assert values(ev.EvalResult(df.assign(error=None), metric=BINARY[1])) == [0.5]


def mentions(ctx):
    return ctx.expected_output in ctx.output.lower()


def queues(wordy, **options):
    cases = [{"n": n, "expected": ["billing", "shipping"][n % 2]} for n in range(20)]

    def target(n):
        queue = ["billing", "shipping"][n % 2 and n > 1]
        return f"The queue is {queue}." if wordy and n else queue

    return ev.widget(ev.sweep(target, cases=ev.load_cases(cases, inputs="n"), confirm=False, **options))


@pytest.mark.parametrize("metric", ["mentions", None])
def test_the_confusion_tab_is_offered_only_where_it_agrees_with_the_metric(metric):
    assert "Confusion" not in buttons(queues(True, evaluators=[mentions], metric=metric))
    assert "Confusion" in buttons(queues(True, evaluators=[correct], metric=metric and "correct"))
    press(view := queues(False, evaluators=[mentions], metric=metric), "Confusion")
    assert "19 of 20 right" in text(view)


def test_the_matrix_of_a_metric_has_that_metrics_rows():
    df = classified(["yes", "no", "yes"], ["1", "0", "0"], urgent=[True, True, False])
    press(view := ev.widget(ev.EvalResult(df, metric=ev.Metric.recall("recall", where="urgent"))), "Confusion")
    assert "2 of 2 right" in text(view)
