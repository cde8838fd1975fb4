"""`scorers.retrieval`: its values against trec_eval's, and what it makes of real outputs and case files."""

import json
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from pydantic import BaseModel
from pydantic_evals import Case, Dataset

import oryxnb as ev
from oryxnb.scorers import retrieval
from tests.support.provider import asker
from tests.support.views import text

MEASURES = ["recall", "precision", "mrr", "ndcg"]
IDS = st.sampled_from([f"d{n}" for n in range(15)])
DOCS = [Document("Some text.", metadata={"source": name}) for name in "xab"]


class Hit(BaseModel):
    id: int


class Answer(BaseModel):
    hits: list[Hit]


def scored(output, expected, *arguments, **options):
    results = retrieval(*arguments, **options).evaluate(SimpleNamespace(output=output, expected_output=expected))
    return results | {"recall": results["recall"].value}


def sweep_of(output, *expected, evaluators=None, metric="recall", **options):
    cases = [Case(name=f"c{n}", inputs=n, expected_output=value) for n, value in enumerate(expected)]
    return ev.Sweep(lambda _: output, cases=cases, evaluators=evaluators or [retrieval()], metric=metric, **options)


@settings(max_examples=400)
@given(st.lists(IDS, max_size=25), st.dictionaries(IDS, st.integers(0, 4)), IDS, st.integers(1, 20), st.booleans())
def test_the_values_are_trec_evals(ranked, grades, relevant, k, graded):
    grades = {name: grade if graded else min(grade, 1) for name, grade in (grades | {relevant: 2}).items()}
    run = {name: -float(ranked.index(name)) for name in ranked}

    def reference(measure, run):
        evaluator = pytrec_eval.RelevanceEvaluator({"q": grades}, {measure})
        return evaluator.evaluate({"q": run or {"unjudged": 0.0}})["q"][measure.replace(".", "_")]

    expected = {
        "recall": reference(f"recall.{k}", run),
        "precision": reference(f"P.{k}", run),
        "mrr": reference("recip_rank", dict(list(run.items())[:k])),  # It has no cut-off of its own.
        "ndcg": reference(f"ndcg_cut.{k}", run),
    }
    listed = grades if graded else [name for name in grades if grades[name]]
    assert scored(ranked, listed, k=k) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("output", "field", "expected", "relevant"),
    [
        ({"docs": DOCS}, "docs.*.metadata.source", "a", None),
        ({"docs": DOCS}, "$.docs[*].metadata.source", {"answer": "Yes.", "sources": {"a"}}, "sources"),
        ([(doc, 0.5) for doc in DOCS], "*.0.metadata.source", DOCS[1:2], "*.metadata.source"),
        (Answer(hits=[Hit(id=1), Hit(id=7)]), "hits.*.id", "7", None),
        (Answer(hits=[Hit(id=1), Hit(id=7)]), "hits.*.id", Hit(id=7), "id"),
        ('{"ids": ["1", "7"]}', "ids", 7.0, None),
        ({"ids": [["1", "7"]]}, "ids.*.*", '{"ids": [7]}', "ids"),
        ({"hops": [{"docs": ["x"]}, {"docs": ["x", "a"]}]}, "hops.*.docs.*", {"a": "2", "x": 0, "y": -1}, None),
        (np.array([1, 7]), None, np.array([7]), None),
        ((Path("x.md"), UUID(int=1)), None, str(UUID(int=1)), None),
        (["Paris", "Paris, Texas"], None, ["Paris, Texas"], None),
        (["7", "007"], None, "007", None),
    ],
)
def test_ids_are_found_in_what_apps_return(output, field, expected, relevant):
    values = scored(output, expected, field, relevant=relevant)
    assert values == pytest.approx({"recall": 1, "precision": 0.1, "mrr": 0.5, "ndcg": 1 / np.log2(3)})


def test_one_retrieved_id_is_a_list_of_one():
    assert scored({"id": "ab"}, ["ab", "a"], "id", k=1) == {"recall": 0.5, "precision": 1, "mrr": 1, "ndcg": 1}


def test_a_csv_cell_may_hold_a_list_one_id_or_nothing():
    cells = [["a", "z"], json.dumps(["a", "z"]), {"a": 1, "z": 1}, "a", "7.0", None, []]
    pd.DataFrame({"question": range(len(cells)), "expected": cells}).to_csv("cases.csv", index=False)
    cases = ev.load_cases("cases.csv", inputs="question")
    result = ev.Sweep(lambda _: ["a", 7], cases=cases, evaluators=[retrieval()], metric="recall").run(confirm=False)
    assert result.df["recall"].fillna(-1).tolist() == [0.5, 0.5, 0.5, 1, 1, -1, -1]


@pytest.mark.parametrize("nothing", [[], None])
def test_no_relevant_ids_is_unmeasured_and_nothing_retrieved_is_zero(nothing):
    expected = [{"ids": ["a"]}, {"ids": []}, {"ids": {"a": 0}}, {"other": 1}, None]
    scorer = retrieval("docs.*.id", relevant="ids")
    result = sweep_of({"docs": nothing}, *expected, evaluators=[scorer]).run(confirm=False)
    assert result.df.loc[0, MEASURES].tolist() == [0, 0, 0, 0]
    assert result.df.loc[1:, MEASURES].isna().all(axis=None)
    assert result.summary()["n"].tolist() == [1]
    assert "retrieval measured nothing on 4 rows: the case has no relevant ids" in str(result.verdict())


@pytest.mark.parametrize(
    ("output", "field", "message"),
    [
        ({"docs": DOCS}, "docs.*.metadata.sorce", "Did you mean 'docs.*.metadata.source'?"),
        ({"docs": DOCS}, "docs.*.id", "None in place of an id"),
        ({"docs": DOCS}, None, "docs.*.metadata.source"),
        (DOCS, None, "*.metadata.source"),
        ({"docs": "a"}, "docs.*", "nothing at field='docs.*'"),
        ([("a", 2)], None, "in place of an id"),
        ([0.9], None, "in place of an id"),
        ({"a"}, None, "no order"),
        ("Yes, it is.", "docs", "It is 'Yes, it is.'"),
        (None, None, "return an empty list"),
    ],
)
def test_an_output_that_cannot_be_read_is_an_error_and_no_score(output, field, message):
    result = sweep_of(output, "a", evaluators=[retrieval(field)]).run(confirm=False)
    assert message in result.df["evaluator_error"][0]
    assert "recall" not in result.df


@pytest.mark.parametrize(
    ("expected", "relevant", "message"),
    [
        ({"sources": ["a"]}, "source", "Did you mean 'sources"),
        ({"answer": "Yes.", "sources": ["a"]}, None, "Set relevant= .* answer, sources"),
        ("a, b", None, "case 'c0'.* one id or several"),
        ("['a' 'b']", None, "one id or several"),
    ],
)
def test_cases_that_cannot_be_read_are_refused_before_any_call(expected, relevant, message):
    with pytest.raises(ev.SetupError, match=message):
        sweep_of(["a"], expected, evaluators=[retrieval(relevant=relevant)])


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 2.5}, {"k": True}, {"field": 5}, {"relevant": ["a"]}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(ev.ArgumentError, match=next(iter(options))):
        retrieval(**options)


@pytest.mark.parametrize("metric", ["recal", "nDCG", "mrr@10", "retrieval"])
def test_a_misnamed_metric_is_refused_before_any_call(metric):
    with pytest.raises(ev.ColumnError, match="recall"):
        sweep_of(["a"], "a", metric=metric)


def test_a_metric_never_reads_a_case_column_in_place_of_the_score():
    cases = [Case(inputs=1, expected_output="a", metadata={"recall": 0.2})]
    with pytest.raises(ev.ColumnError, match="Rename"):
        ev.Sweep(lambda _: ["a"], cases=cases, evaluators=[retrieval()], metric="recall")


def test_a_later_scorers_columns_say_how_it_differs():
    scorers = [retrieval("ids", 1), retrieval("ids", 2), retrieval("reranked", 1), retrieval("ids", 2)]
    sweep = sweep_of({"ids": ["x", "a"], "reranked": ["a", "x"]}, "a", evaluators=scorers, metric="mrr@2")
    row = sweep.run(confirm=False).df.filter(regex="^mrr(?!.*_reason)").iloc[0]
    assert row.to_dict() == {"mrr": 0, "mrr@2": 0.5, "mrr.reranked": 1}


def test_it_is_free_and_an_edit_to_its_arguments_or_the_cases_scores_again_without_a_call(provider):
    ask = asker(provider.url)

    def search(question):
        return {"answer": ask(question), "ids": ["x", "a", "b"]}

    def sweep(k, expected):
        cases = [Case(inputs="q", expected_output=expected)]
        return ev.Sweep(search, cases=cases, evaluators=[retrieval("ids", k)], metric="recall")

    assert sweep(1, "a").run(confirm=False).df["recall"].tolist() == [0]
    assert sweep(2, "a").plan().new_judge_calls == 0
    assert sweep(2, "a").run().df["recall"].tolist() == [1]
    assert sweep(2, "b").run().df["recall"].tolist() == [0]
    assert len(provider.requests) == 1
    assert not sweep(2, "a").plan().untracked


def test_a_classifiers_recall_stays_apart_from_the_column():
    metric = ev.Metric.recall("recall", "output_topic", actual="expected_topic", positive="tax")
    expected, scorer = {"topic": "tax", "ids": ["a", "b"]}, retrieval("ids", relevant="ids")
    result = sweep_of({"topic": "tax", "ids": ["a"]}, expected, evaluators=[scorer], metric=metric).run(confirm=False)
    assert result.summary()["value"].tolist() == [1]
    shown = text(ev.widget(result.side_by_side(all=True)))
    assert "recall 0.5" in shown
    assert "recall (metric) True" in shown


def test_it_runs_in_plain_pydantic_evals():
    dataset = Dataset(name="d", cases=[Case(inputs=1, expected_output="a")], evaluators=[retrieval(k=2)])
    (case,) = dataset.evaluate_sync(lambda _: ["x", "a"], progress=False).cases
    assert (case.scores["recall"].value, case.scores["mrr"].value) == (1, 0.5)


@pytest.mark.parametrize("relevant", [["a"], ["a", "b"]])
def test_a_call_that_counts_as_wrong_has_no_recall_whatever_the_other_values(relevant):
    cases = [Case(name=f"c{n}", inputs=text, expected_output=relevant) for n, text in enumerate(['["a"]', "["])]
    options = {"evaluators": [retrieval()], "metric": "recall", "count_as_wrong": ValueError}
    summary = ev.sweep(lambda text: json.loads(text), cases=cases, confirm=False, **options).summary()
    assert summary[["value", "unscored"]].values.tolist() == [[1 / len(relevant), 1]]
