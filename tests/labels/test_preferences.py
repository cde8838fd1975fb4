from pathlib import Path

import pytest

import oryxnb as ev
from oryxnb._result.result_state import result_state
from tests.support.sweeps import kinds, numbers


def reply(n, style):
    if n % 5 == 0:
        return f"{n}: the same"
    return f"{n}: right" if style == "short" else f"{n}: long, polished and {'right' if n % 5 == 1 else 'wrong'}"


def longer(inputs, first, second):
    return ("first" if len(first) > len(second) else "second"), "It says more."


def run(evaluators=None, **options):
    evaluators = [ev.prefer(longer)] if evaluators is None else evaluators
    options = {"style": ["long", "short"], "confirm": False} | options
    return ev.sweep(reply, cases=numbers(50), evaluators=evaluators, **options)


def choose(annotator, count):
    """The right output, or else the longer. Returns whether the long arm came first, each time."""
    order = []
    for _ in range(count):
        first, second = annotator.current.first, annotator.current.second
        order.append("long" in first)
        annotator.label("first" if ("right" in first, len(first)) > ("right" in second, len(second)) else "second")
    return order


def test_pairs_come_blind_in_a_random_order_and_equal_outputs_are_not_asked_about():
    annotator = run().annotate("preferred")
    assert annotator.current._fields == ("inputs", "first", "second", "expected")
    assert 12 <= sum(choose(annotator, 40)) <= 28
    assert (annotator.current, list(annotator.progress.values())) == (None, [(40, 40)])
    with pytest.raises(ev.ArgumentError, match='"first", "second" or "tie"'):
        annotator.label(True)


@pytest.mark.parametrize(("evaluators", "method"), [(None, "corrected"), ([], "people")])
def test_peoples_choices_correct_a_judge_or_stand_alone(evaluators, method):
    result = run(evaluators, baseline="short")
    choose(result.annotate("preferred"), 9)
    assert result.corrected("preferred")["method"].tolist() == ["too few labels"]
    assert "few_labels" in kinds(result)
    choose(result.annotate("preferred"), 31)
    row = result.corrected().iloc[0]
    # Of 50 cases, 10 are equal and the long arm wins 10.
    assert row[["arm", "versus", "value", "n_labels", "method"]].tolist() == [
        "long",
        "short",
        pytest.approx(0.3),
        40,
        method,
    ]
    assert row["low"] < 0.3 < row["high"] < 0.5
    path, expected = result.save(), result.corrected()
    Path("labels/preferred_human.jsonl").unlink()
    assert ev.EvalResult.load(path).corrected().equals(expected)


@pytest.mark.parametrize("baseline", [None, "short"])
def test_a_preference_that_people_do_not_share_is_no_win(baseline):
    result = run(baseline=baseline)
    assert result.verdict().conclusion.startswith("long beats" if baseline else "long wins")
    choose(result.annotate("preferred"), 40)
    verdict = result.verdict()
    assert verdict.conclusion.startswith("No clean win: the judge prefers long to short")
    assert "90.0% (82.1% to 94.8%) by the judge, and 30.0% (17.5% to 42.5%) once corrected" in str(verdict)
    assert (verdict.winner, verdict.gate().code) == (None, 3)
    assert "corrected" in str(result.chart().to_dict())


def test_people_alone_name_a_winner_and_fail_the_gate():
    choose(run([]).annotate("preferred"), 40)
    assert run([]).verdict().winner == run([]).ranking()["arm"][0] == "short"
    assert run([], baseline="short").verdict().gate().code == 1


def test_labels_given_alone_serve_a_judge_that_is_added_and_any_arms_with_those_outputs():
    choose(run([]).annotate("preferred"), 40)
    swapped = run(style=ev.named(b="short", a="long"), baseline="a")
    assert swapped.corrected().iloc[0][["arm", "observed", "value"]].tolist() == [
        "b",
        pytest.approx(0.1),
        pytest.approx(0.7),
    ]
    assert (swapped.annotate().alignment.agreement, swapped.annotate().alignment.n) == (0.25, 40)


def test_a_disagreement_names_the_arms_and_gives_the_judges_reason():
    choose((result := run()).annotate(annotator="rule"), 40)
    found = result_state(result).book.disagreements("preferred")
    assert len(found) == 30
    assert (found[0].judge, found[0].answers[0].answer) == ("long is better", "short is better")
    assert found[0].reason.endswith("first: It says more.")
    assert set(found[0].choices) == {"long is better", "Tie", "short is better"}


def test_preferences_are_imported_by_the_better_arms_name_or_by_place():
    rows = ["c1,long,short,long", "c2,long,short,second", "c3,short,long,first", "c4,long,short,Tie"]
    Path("pairs.csv").write_text("\n".join(["case_name,arm,versus,label", *rows]))
    result = run(baseline="short")
    assert result.import_labels("pairs.csv", random=True) == 4
    given = {label.case_name: label.score for label in result_state(result).data.facts.pair_labels}
    assert given == {"c1": 1, "c2": 0, "c3": 0, "c4": 0.5}
