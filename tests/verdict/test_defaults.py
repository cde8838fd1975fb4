"""What a verdict must get right with no option set."""

import numpy as np
import pandas as pd
import pytest

import oryxnb as ev
from tests.support.sweeps import ACCURACY, correct, frame, kinds, numbers, passes


def test_any_metric_of_a_list_can_fail_the_gate():
    df = frame(baseline=passes(80, 100), new=passes(80, 100)).assign(polite=passes(95, 100) + passes(66, 100))
    result = ev.EvalResult(df, metric=[ACCURACY, "polite"])
    for each in (result, ev.EvalResult.load(result.save())):
        assert each.verdict().gate().code == 1
        assert "new is worse than baseline by 29.0 points on polite" in each.verdict().conclusion
    assert len(result.side_by_side().select(filter="regressions").cases) == 29
    floor = ev.Metric("polite", "polite", budget=0.99)
    assert ev.EvalResult(df.assign(polite=passes(95, 100) * 2), metric=[ACCURACY, floor]).verdict().gate().code == 1


@pytest.mark.parametrize("baseline", ["big", None])
def test_an_arm_that_falls_on_a_later_metric_is_not_good_enough(baseline):
    df = frame(big=passes(451, 500), small=passes(450, 500)).assign(cost=[9] * 500 + [1] * 500)
    df["polite"] = passes(500, 500) + passes(300, 500)
    assert ev.EvalResult(df, metric=[ACCURACY, "cost"], baseline=baseline).tradeoff().cheapest == "small"
    choice = ev.EvalResult(df, metric=[ACCURACY, "polite"], baseline=baseline).tradeoff()
    assert (choice.cheapest, "small regresses against big on polite" in str(choice)) == ("big", True)


def test_an_early_stop_waits_for_a_later_metric_that_is_falling():
    def scores(ctx):
        return {"right": ctx.inputs % 10 < (9 if ctx.output else 3), "safe": not (ctx.output and ctx.inputs % 7 == 0)}

    options = {"cases": numbers(300), "evaluators": [scores], "metric": ["right", "safe"], "stop_early": True}
    result = ev.sweep(lambda n, side: side == "new", side=["baseline", "new"], confirm=False, **options)
    assert (result.verdict().gate().code, len(result.df) < 600) == (1, True)


def test_a_later_metric_that_is_not_measured_leaves_the_gate_open_and_the_winner_alone():
    df = frame(a=passes(90, 100), b=passes(50, 100)).assign(polite=np.nan)
    verdict = ev.EvalResult(df, metric=[ACCURACY, "polite"]).verdict()
    assert (verdict.winner, verdict.gate().code) == ("a", 3)


@pytest.mark.parametrize(("metric", "code"), [(["fine", "preferred"], 1), ("fine", 0)])
def test_a_preference_fails_the_gate_where_the_list_names_it(metric, code):
    def fine(ctx):
        return True

    judge = ev.prefer(lambda inputs, first, second: "first" if first < second else "second")
    options = {"cases": numbers(20), "evaluators": [fine, judge], "metric": metric, "side": ["baseline", "new"]}
    result = ev.sweep(lambda n, side: side, confirm=False, **options)
    assert result.verdict().gate().code == ev.load_run(result.run_id).verdict().gate().code == code


SHAPES = [
    lambda text, n: text,
    lambda text, n: [text, f"Another passage {n}. " * 20],
    lambda text, n: {"text": text, "question": n},
    lambda text, n: [{"role": "system", "content": "Be brief. " * 30}, {"role": "user", "content": f"{text}\n\n{n}?"}],
]


def documents(count, shape=SHAPES[0]):
    return [{"document": shape(f"Document {n % count}. " * 30, n), "n": n} for n in range(120)]


def on_documents(inputs, side):
    """`a` is better on two documents, which is twenty cases or more."""
    return inputs["n"] % 12 < (10 if side == "a" else 8)


@pytest.mark.parametrize("shape", SHAPES)
def test_cases_that_share_documents_are_clustered(shape):
    options = {"cases": documents(12, shape), "metric": "output", "side": ["a", "b"], "confirm": False}
    result, independent = (ev.sweep(on_documents, cluster=cluster, **options) for cluster in (None, False))
    assert (result.verdict().winner, independent.verdict().winner) == (None, "a")
    assert "120 cases (120 scored) in 12 clusters by document" in str(result)
    assert "cluster=False" in str(result)
    named = ev.EvalResult(result.df.assign(doc=result.df["input_n"] % 12), metric="output", cluster="doc").deltas()
    for same in (result, ev.EvalResult(result.df, metric="output"), ev.EvalResult.load(result.save())):
        assert same.deltas().equals(named)
    assert ev.delta_ci(result.df, ev.Metric("m", "output"), "a", "b").low == named["low"][0]
    assert ev.EvalResult.load(independent.save()).verdict().winner == "a"


def test_a_part_a_race_and_an_early_stop_are_clustered_too():
    options = {"cases": documents(12), "metric": "output", "side": ["a", "b"]}
    assert "clusters by document" in str(ev.Sweep(on_documents, **options).run(confirm=False, limit=8))
    assert ev.sweep(on_documents, race=True, confirm=False, store="race", **options).dropped == {}
    assert len(ev.sweep(on_documents, stop_early=True, confirm=False, store="stop", **options).df) == 240


def test_a_few_clusters_that_nobody_named_let_no_regression_through_the_gate():
    options = {"cases": documents(6), "metric": "output", "side": ["baseline", "new"], "confirm": False}
    gates = [
        ev.sweep(lambda inputs, side: side != "new" or inputs["n"] % 6 > 1, cluster=cluster, **options).verdict().gate()
        for cluster in (None, False, "document")
    ]
    assert [gate.code for gate in gates] == [3, 1, 0]
    assert "cluster=False, or cluster='document'" in str(gates[0])


def test_fewer_than_five_texts_are_named_and_make_no_clusters():
    result = ev.sweep(on_documents, cases=documents(4), metric="output", side=["a", "b"], confirm=False)
    assert (result.verdict().winner, "shared_input" in kinds(result)) == ("a", True)


@pytest.mark.parametrize(
    ("metric", "scores", "limits"),
    [
        ("score", [1.0, 1.0, 0.9, 0.3], (0, 1)),
        (ev.Metric("grade", "score", scale=(1, 5)), [1.0, 1.0, 0.9, 0.3], (0, 1)),
        (ev.Metric("grade", "score", scale=(1, 5)), [5, 5, 5, 1], (1, 5)),
        (ev.Metric.quantile("p90", "score", 0.9), [1.0, 1.0, 0.9, 0.3], (0, 1)),
    ],
)
def test_an_interval_stays_on_a_known_scale(metric, scores, limits):
    result = ev.EvalResult(frame("score", a=scores, b=[sum(limits) - each for each in scores]), metric=metric)
    assert (result.summary()["low"].min(), result.summary()["high"].max()) == limits
    assert result.deltas()[["low", "high"]].abs().to_numpy().max() <= limits[1] - limits[0]


@pytest.mark.parametrize("metric", ["task_duration_s", ev.Metric("time", "task_duration_s")])
def test_a_time_under_a_second_is_no_score(metric):
    summary = ev.EvalResult(frame("task_duration_s", a=[0.01, 0.02, 0.99]), metric=metric).summary()
    assert summary["low"][0] == 0
    assert summary["high"][0] > 1


def test_no_winner_says_where_the_other_arms_stand():
    df = frame(a=passes(34, 40), b=passes(33, 40), c=passes(7, 40), d=passes(32, 40))
    conclusion = ev.EvalResult(df, metric=ACCURACY).verdict().conclusion
    assert conclusion.endswith("(85.0% against 82.5%). d is not clearly behind either. c (17.5%) is clearly behind.")


def test_an_early_stop_has_one_count_of_cases():
    def target(n, skill):
        return 2 * n if n % 10 < skill else -1

    options = {"cases": numbers(300), "evaluators": [correct], "metric": ACCURACY}
    ev.sweep(target, skill=[3], confirm=False, **options)
    result = ev.sweep(target, skill=[3, 9], stop_early=True, confirm=False, **options)
    for each in (result, ev.load_run(result.run_id)):
        cases = each.facts.sequential.cases
        assert f"{cases} cases ({cases} scored)" in str(each)
        assert f"after {cases} of 300 cases" in str(each)
        assert each.summary()["n_cases"].tolist() == [cases, cases]
        assert len(each.failures("3")) == round(cases * (1 - each.summary()["value"][0]))
        assert "moved_denominator" not in kinds(each)


def labelled(labels):
    """A lenient judge hardly tells apart two arms that people put 20 points apart."""
    people = np.array([np.arange(100) % 10 < 8, np.arange(100) % 10 < 6])
    df = frame("ok", new=(people[0] | (np.arange(100) % 30 == 8)).tolist(), baseline=(np.arange(100) % 10 < 8).tolist())
    human = pd.Series(people.ravel(), dtype="boolean").where(df.index % 100 < labels)
    return ev.EvalResult(df.assign(ok_human=human), metric="ok")


def test_where_labels_decide_the_advice_is_from_the_corrected_figures():
    assert "undecided" in kinds(labelled(0))
    few, every = labelled(20), labelled(100)
    assert "undecided" not in kinds(few) + kinds(every)
    assert "Any difference is under" not in str(few) + str(every)
    assert next(each for each in few.verdict().findings if each.kind == "corrected_difference").chance > 0.5
    assert "unlikely" not in str(few)
    assert next(each for each in every.verdict().findings if each.kind == "labels_disagree").corrected.better
    assert every.verdict().conclusion.startswith("By the labels, new is better than baseline on ok")


def test_a_margin_holds_the_corrected_difference():
    assert labelled(0).verdict().gate(margin=0.03).code == 0
    assert labelled(10).verdict().gate(margin=0.03).code == 1
    assert [labelled(labels).verdict().gate(margin=0.001).code for labels in (0, 100)] == [1, 0]


def test_an_arms_name_is_never_altered():
    arms = {"No RAG": {"skill": 9}, "baseline": {"skill": 2}}
    sweep = ev.Sweep(lambda n, skill: n % 10 < skill, cases=numbers(80), metric="output", arms=arms)
    assert sweep.run(confirm=False, limit=40).verdict().conclusion.startswith("On 40 of 80 cases: No RAG is better")


def test_a_change_of_evaluator_is_no_clean_gain():
    def run(least):
        def ok(ctx):
            return ctx.output >= least

        return ev.sweep(lambda n: n, cases=numbers(40), evaluators=[ok], metric="ok", confirm=False)

    verdict = ev.combine(before=run(20), after=run(0)).verdict()
    assert verdict.conclusion.endswith(", but the two were scored differently.")
    assert verdict.gate().code == 3


@pytest.mark.parametrize("column", ["cost", "task_duration_s", "total_tokens"])
def test_less_time_and_cost_is_better_unless_the_metric_says_otherwise(column):
    df = pd.DataFrame({"arm": ["low"] * 30 + ["high"] * 30, "case_name": list(range(30)) * 2})
    df[column] = [2 + n % 3 for n in range(30)] + [9 + n % 4 for n in range(30)]
    verdict = ev.EvalResult(df, metric=ev.Metric("usage", column, budget=5)).verdict()
    assert verdict.winner == "low"
    assert [finding.arm for finding in verdict.findings if finding.kind == "over_budget"] == ["high"]
    assert ev.EvalResult(df, metric=ev.Metric("usage", column, higher_is_better=True)).verdict().winner == "high"
