"""Evaluators as people write them: several of one class, with state, or with an `evaluate_async` of their own."""

import asyncio
from dataclasses import dataclass

import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, Evaluator, ReportEvaluator
from pydantic_evals.reporting.analyses import ScalarResult

import oryxnb as ev
from tests.support.sweeps import numbers


def with_own(*evaluators):
    cases = [Case(name=f"c{n}", inputs=f"b{n}", evaluators=own) for n, own in enumerate(evaluators)]
    return ev.sweep(str, cases=cases, confirm=False).df


def test_a_column_never_mixes_two_evaluators_of_one_class():
    df = with_own([Contains("a"), Contains("b")], [Contains("b")])
    assert df["Contains"].isna().tolist() == [False, True]
    assert (df["Contains"][0], df["Contains_2"].tolist()) == (False, [True, True])


def test_each_cases_own_answer_still_fills_one_column():
    df = with_own([Contains("0")], [Contains("1")], [Contains("9")])
    assert df["Contains"].tolist() == [True, True, False]


def test_state_in_an_evaluator_is_each_rows_own():
    class Sized(Evaluator):
        async def evaluate(self, ctx):
            self.score = ctx.inputs
            await asyncio.sleep(0.01)
            return self.score

    assert ev.sweep(str, cases=numbers(6), evaluators=[Sized()], confirm=False).df["Sized"].tolist() == [*range(6)]


def test_an_evaluators_own_evaluate_async_is_called():
    class Lenient(Evaluator):
        def evaluate(self, ctx):
            return False

        async def evaluate_async(self, ctx):
            return True

    assert ev.sweep(str, cases=numbers(2), evaluators=[Lenient()], confirm=False).df["Lenient"].all()


def test_a_billed_report_evaluator_keeps_to_the_cap():
    @dataclass
    class Summary(ReportEvaluator):
        cost_per_call = 1.0

        def evaluate(self, ctx):
            return ScalarResult(title="cases", value=len(ctx.report.cases))

    def shout(n, mark):
        return f"{n}{mark}"

    def sweep(**options):
        dataset = Dataset(name="d", cases=numbers(2), report_evaluators=[Summary()])
        return ev.Sweep(shout, dataset=dataset, mark=["!", "?", "."], cost_per_call=0, **options)

    assert sweep().plan().cost == pytest.approx(3)
    capped = sweep(max_cost=1.5).run(confirm=False)
    assert len(capped.facts.analyses) == 1
    assert any("max_cost" in note for note in capped.facts.notes)
    assert len(sweep().run(confirm=False).facts.analyses) == 3
