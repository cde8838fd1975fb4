"""A slice, `where=` or `cluster=` that names nothing costs as little as it can."""

import pytest
from pydantic_evals import Case, set_eval_attribute
from pydantic_evals.evaluators import EvaluationReason, LLMJudge

import oryxnb as ev

CASES = [Case(name=f"c{n}", inputs={"n": n}, metadata={"topic": "ab"[n % 2]}) for n in range(20)]


def text(inputs):
    return str(inputs["n"])


def short(ctx):
    return len(ctx.output) < 2 or ctx.output.startswith("1")


def explained(ctx):
    return EvaluationReason(bool(ctx.output), "It has some text.")


def indirect(ctx):
    return short(ctx)


def several(ctx):
    return {f"{side}_ok": True for side in ("left", "right")}


def sweep(evaluators, target=text, **options):
    return ev.Sweep(target, cases=CASES, evaluators=evaluators, concurrency=1, **options)


@pytest.mark.parametrize(
    ("options", "reader"),
    [
        ({"slices": ["language"]}, "A slice"),
        ({"cluster": "language"}, "cluster="),
        ({"metric": ev.Metric("m", "short", where="~language")}, "The `where` of the metric 'm'"),
    ],
)
def test_a_selector_that_names_nothing_is_refused_when_the_sweep_is_built(options, reader):
    evaluators = [short, explained, lambda ctx: not ctx.output, LLMJudge("It is kind."), ev.checks.non_empty()]
    with pytest.raises(ev.ColumnError, match=f"{reader}.*'language'.*topic"):
        sweep(evaluators, **options)


def test_where_only_running_an_evaluator_can_tell_it_is_refused_after_one_call():
    unsure = sweep([indirect], metric="indirect", slices=["language"])
    with pytest.raises(ev.ColumnError, match="A slice reads the column 'language'"):
        unsure.run(confirm=False)
    assert sweep([indirect]).plan().new_calls >= 18


def test_columns_that_only_a_run_brings_can_select():
    def routed(inputs):
        set_eval_attribute("ROUTE".lower(), "fast")
        return text(inputs)

    assert set(sweep([short], routed, metric="short", slices=["route", "n"]).run(confirm=False).df["route"]) == {"fast"}
    found = sweep([short, several], metric=ev.Metric("m", "short", where="left_ok")).run(confirm=False)
    assert found.summary()["n"].tolist() == [20]
    judge = LLMJudge("It is kind.", assertion={"evaluation_name": "kind"})
    assert sweep([short, judge], metric=ev.Metric("m", "short", where="kind")).plan().new_judge_calls == 20
