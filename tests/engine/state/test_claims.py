"""A store whose keys covered less is found whole, and is never served after an edit to what they missed."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

import oryxnb as ev
from tests.store.commands import store
from tests.support.sweeps import numbers

FIXTURE = Path(__file__).parents[2] / "fixtures" / "earlier_keys"


@pytest.fixture
def evals(project, monkeypatch):
    shutil.copy(FIXTURE / "earlier_evals.py", project)
    shutil.copytree(FIXTURE / "store", project / ".oryxnb")
    monkeypatch.syspath_prepend(project)
    yield importlib.import_module("earlier_evals")
    del sys.modules["earlier_evals"]


def due(sweep):
    plan = sweep.plan()
    return plan.new_calls + plan.new_judge_calls


def test_an_upgrade_bills_nothing_and_each_arm_keeps_its_own_outputs(evals):
    sweeps = evals.sweeps()
    assert {name: due(sweep) for name, sweep in sweeps.items()} == dict.fromkeys(sweeps, 0)
    swapped = ev.named(two="hf_llama_finetune_checkpoint_v2", one="hf_llama_finetune_checkpoint_v1")
    outputs = ev.sweep(evals.by_model, cases=evals.CASES, model=swapped).df["output"]
    assert [output[-2:] for output in outputs] == ["v2", "v2", "v1", "v1"]


@pytest.mark.parametrize(
    ("name", "holder", "attribute", "value"),
    [
        ("prompted", None, "PROMPTS", {"authorization": "Allow it."}),
        ("ruled", None, "rule", "Be kind."),
        ("usual", "usual", "end_strategy", "exhaustive"),
        ("thorough", "thorough", "end_strategy", Agent().end_strategy),
    ],
)
def test_an_edit_after_the_first_bill_is_billed_and_undoing_it_is_free(
    evals, name, holder, attribute, value, monkeypatch
):
    before = evals.sweeps()[name].result.df
    with monkeypatch.context() as edit:
        edit.setattr(getattr(evals, holder) if holder else evals, attribute, value)
        assert evals.sweeps()[name].run(confirm=False).new_calls == 2
        assert due(evals.sweeps()[name]) == 0
    assert evals.sweeps()[name].run().df.equals(before)


def test_an_export_keeps_its_claims_and_never_gives_other_code_their_outputs(evals, monkeypatch):
    shutil.copytree(".oryxnb", "theirs")
    name = evals.sweeps()["prompted"].plan().name
    store("--export", name, "a.oryx")
    store("--import", "a.oryx", "--store", "empty")
    evals.PROMPTS = {"authorization": "Allow it."}
    monkeypatch.setenv("ORYXNB_STORE", "empty")
    assert due(evals.sweeps()["prompted"]) == 2
    monkeypatch.setenv("ORYXNB_STORE", "theirs")
    assert due(evals.sweeps()["prompted"]) == 0  # There, the edited code is the first to meet the earlier key.
    assert "one key for two versions" in store("--import", "a.oryx", code=2)


def test_a_judges_scores_are_claimed_as_calls_are(evals):
    assert due(evals.sweeps()["judged"]) == 0
    assert due(evals.sweeps("It names hf_llama_finetune_checkpoint_v2.")["judged"]) == 2


@pytest.mark.parametrize(("name", "missed"), [("thorough", "thorough.end_strategy"), ("walked", "the folders")])
def test_what_the_earlier_key_missed_is_named_until_the_calls_are_made_again(evals, name, missed):
    sweep = evals.sweeps()[name]
    (doubt,) = sweep.plan().warnings
    assert f"2 of the stored outputs and scores are from a version of oryxnb that did not follow {missed}" in doubt
    sweep.run(confirm=False, reset=True)
    assert sweep.plan().warnings == evals.sweeps()["usual"].plan().warnings == ()


def test_a_tool_check_that_read_only_the_output_is_scored_again(evals):
    result = evals.sweeps()["searched"].run()
    assert (result.new_calls, result.df["tool_call.search"].tolist()) == (0, [True, True])


def test_this_versions_calls_are_never_taken_for_earlier_ones():
    agent = Agent(TestModel())

    async def target(n):
        return (await agent.run("hi")).output

    sweep = ev.Sweep(target, cases=numbers(2))
    sweep.run(confirm=False)
    agent.end_strategy = "exhaustive"
    assert sweep.plan().reasons == ("default: agent.end_strategy changed",)
