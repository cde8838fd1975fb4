"""The confusion matrix, and the tabs for choosing among arms."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import oryxnb as ev
from tests.support import views
from tests.support.pairs import judged

TEAMS = ["billing", "refund", "<b>x</b>"]


def routed():
    random = np.random.default_rng(0)
    cases = pd.DataFrame({"case_name": [f"c{n}" for n in range(60)], "expected": random.choice(TEAMS, 60)})
    guesses = cases.assign(arm="guess", output=random.choice([*TEAMS, "unsure"], 60), cost=0.001)
    df = pd.concat([guesses, cases.assign(arm="oracle", output=cases["expected"], cost=0.004)], ignore_index=True)
    return df.assign(correct=df["output"] == df["expected"])


def listed(widget):
    return {name["title"] for name in views.page(widget).select(".oryx-entry .oryx-name")}


def test_the_counts_are_scikit_learns():
    df, classes = routed(), [*TEAMS, "unsure"]
    found = ev.EvalResult(df).confusion()
    assert found.columns.tolist() == ["arm", "actual", "predicted", "count"]
    for arm, rows in df.groupby("arm"):
        matrix = found[found["arm"] == arm].pivot(index="actual", columns="predicted", values="count")
        matrix = matrix.reindex(index=classes, columns=classes).fillna(0)
        assert matrix.values.tolist() == confusion_matrix(rows["expected"], rows["output"], labels=classes).tolist()


def test_classes_are_read_as_f1_reads_them_and_a_failed_call_is_no_class():
    df = pd.DataFrame({"arm": "a", "case_name": range(4), "gold": ["1", "10", "2", "2"], "said": [1, 2, 2, None]})
    result = ev.EvalResult(df.assign(error=[None, None, None, "down"]))
    assert result.confusion("said", "gold").values[:, 1:].tolist() == [["1", "1", 1], ["2", "2", 1], ["10", "2", 1]]
    with pytest.raises(ev.ColumnError, match="'output'"):
        result.confusion()


def test_a_cell_opens_exactly_its_cases():
    df = routed()
    wrong = df.query("arm == 'guess' and expected == 'billing' and output == 'refund'")["case_name"].tolist()
    widget = ev.widget(ev.EvalResult(df, metric="correct"))
    views.press(widget, "Confusion")
    assert "60 of 60 right" in views.text(widget)
    assert not views.page(widget).select("th b")
    views.press(widget, f"guess: billing read as refund, {len(wrong)}")
    assert listed(widget) == set(wrong)


def test_free_text_has_no_confusion_tab():
    df = routed()
    widget = ev.widget(ev.EvalResult(df.assign(expected=df["case_name"]), metric="correct"))
    assert "Confusion" not in views.text(widget)


def test_the_tradeoff_tab_follows_its_margin():
    widget = ev.widget(ev.EvalResult(routed(), metric="correct"))
    views.press(widget, "Trade-off")
    assert "within 2 points of oracle" in views.text(widget)
    views.press(widget, "10 points")
    assert "within 10 points of oracle" in views.text(widget)


def test_the_count_of_losses_opens_them():
    widget = ev.widget(judged(v2_v1="W" * 17 + "LLL"))
    views.press(widget, "Preferences")
    assert "Picks the first output" in views.text(widget)
    views.press(widget, "^3$")
    assert listed(widget) == {"c17", "c18", "c19"}
