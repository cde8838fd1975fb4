"""A part of a sweep has the keys of the whole."""

from itertools import count
from pathlib import Path

import pytest
from pydantic_evals import Case

import oryxnb as ev
from tests.compatibility.stored import opened
from tests.support.provider import asker
from tests.support.sweeps import ACCURACY, correct, numbers

SERIAL = count()
PROMPTS = {"v1": "a", "v2": "b"}


def times(n, factor):
    return n * factor


def sweep():
    return ev.Sweep(times, cases=numbers(20), evaluators=[correct], metric=ACCURACY, factor=[2, 3])


def test_a_limit_is_the_start_of_the_seeded_order_and_the_full_run_keeps_it():
    assert sweep().plan(limit=5).new_calls == 10
    first, more = sweep().run(confirm=False, limit=5), sweep().run(confirm=False, limit=8)
    assert set(first.df["case_name"]) < set(more.df["case_name"])
    assert set(first.df["case_name"]) != {f"c{n}" for n in range(5)}
    assert (first.new_calls, more.new_calls, len(more.df)) == (10, 6, 16)
    assert (first.facts.subset.cases, first.facts.subset.of, first.facts.subset.random) == (5, 20, True)
    assert ev.history().empty
    whole = sweep().run(confirm=False, limit=50)
    assert (whole.new_calls, whole.facts.subset) == (24, None)
    assert len(sweep().run(limit=5).df) == 10


def test_only_takes_names_a_frame_or_a_viewer():
    picked = sweep().run(confirm=False, only=["c3", "c1"])
    assert picked.df["case_name"].tolist() == ["c1", "c3"] * 2
    assert not picked.facts.subset.random
    assert sweep().plan(only="c3").new_calls == sweep().plan(only=picked.df).new_calls == 0
    assert sweep().run(only=picked.side_by_side()).df["case_name"].nunique() == 2
    assert sweep().plan().new_calls == 36


def test_a_part_still_needs_approval():
    with pytest.raises(ev.ConfirmationNeeded, match="6 calls"):
        sweep().run(limit=3)


def test_a_reset_of_a_part_leaves_the_rest():
    sweep().run(confirm=False)
    assert sweep().run(confirm=False, only="c1", reset=True).new_calls == 2
    assert sweep().plan().new_calls == sweep().plan().new_scores == 0


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"only": ["c77"]}, "'c77'.*c7"),
        ({"only": []}, "no cases"),
        ({"limit": 0}, "1 or more"),
        ({"limit": 0.5}, "1 or"),
    ],
)
def test_a_slip_is_refused(part, message):
    with pytest.raises(ev.OryxError, match=message):
        sweep().run(confirm=False, **part)


def test_a_check_takes_a_case():
    checked = sweep().check(arm="3", case="c7")
    assert (checked.case_name, checked.output, checked.stored) == ("c7", 21, False)
    assert sweep().check(arm="3", case="c7").stored


def test_the_reason_for_a_bill_outlasts_a_check_and_a_first_look(monkeypatch):
    def prompted(n, prompt):
        if n == 3 and PROMPTS[prompt] == "edited":
            raise ValueError("no")
        return PROMPTS[prompt]

    edited = ev.Sweep(prompted, cases=numbers(9), prompt=["v1", "v2"])
    edited.run(confirm=False)
    monkeypatch.setitem(PROMPTS, "v2", "edited")
    (reason,) = edited.plan().reasons
    assert "PROMPTS" in reason
    edited.check()
    edited.run(confirm=False, only="c5")
    assert edited.plan().reasons == (reason,)
    edited.run(confirm=False)
    assert edited.plan().reasons == ("v2: 1 failed call",)


def numbered(text):
    return next(SERIAL)


def outputs(*names):
    cases = [Case(name=name, inputs="same") for name in names]
    result = ev.sweep(numbered, cases=cases, ignore=["SERIAL"], confirm=False)
    return dict(zip(result.df["case_name"], result.df["output"], strict=True))


def test_cases_with_equal_inputs_keep_their_own_outputs():
    both = outputs("a", "b")
    assert both["a"] != both["b"]
    assert outputs("a") | outputs("b") == both
    assert outputs("c", "d", "e", "b", "a").items() > both.items()


@pytest.mark.parametrize("first", ["a", "b"])
def test_a_case_keeps_its_output_when_a_twin_joins_it_or_it_is_renamed(first):
    alone = outputs(first)
    assert outputs("renamed")["renamed"] == alone[first]
    assert outputs("a", "b")[first] == alone[first]


def test_twins_that_the_release_stored_keep_their_own_outputs(project):
    with opened(project) as evals:
        both = evals.equal_inputs()
        for case, output in zip(both._given["cases"], both.result.df["output"], strict=True):
            assert ev.Sweep(both._target, **both._given | {"cases": [case]}).run().df["output"].tolist() == [output]


@pytest.mark.parametrize("option", [{"limit": 1}, {"cluster": "x"}, {"record": False}, {"timeout": 1}])
def test_an_option_with_the_name_of_a_parameter_is_refused_and_arms_passes_it(option):
    def search(n, limit=None, cluster=None, record=None, timeout=None):
        return [limit, cluster, record, timeout]

    with pytest.raises(ev.SetupError, match=f"{next(iter(option))}= is an option .* use arms="):
        ev.sweep(search, cases=numbers(3), confirm=False, **option)
    result = ev.sweep(search, cases=numbers(1), arms={"a": option}, confirm=False)
    assert [each for each in result.df["output"][0] if each is not None] == list(option.values())


def test_a_target_that_takes_any_keyword_is_given_no_option(provider, project):
    ask = asker(provider.url)

    def anything(n, **given):
        ask("A private prompt.")
        return sorted(given)

    result = ev.sweep(anything, cases=numbers(3), record=False, limit=1, tone="dry", confirm=False)
    assert result.df["output"].tolist() == [["tone"]]
    assert not [file for file in project.rglob("*") if file.is_file() and b"private prompt" in file.read_bytes()]


def test_a_tasks_attribute_with_the_name_of_an_option_is_that_option():
    class Shop(ev.TaskEval):
        dataset = numbers(2)
        count_as_wrong = ZeroDivisionError

        def case(self, inputs):
            return len([self.count_as_wrong]) / inputs

    class Till(Shop):
        def record(self, price):
            return price

    assert ev.sweep(Shop, confirm=False).df["bad_reply"].notna().tolist() == [True, False]
    with pytest.raises(ev.SetupError, match=r"Till\.record has the name of an option .* rename it"):
        ev.Sweep(Till)


@pytest.mark.parametrize("kind", [str, Path])
def test_only_takes_the_file_that_a_viewer_saved(kind):
    sweep = ev.Sweep(lambda n: n * n, cases=numbers(5), evaluators=[correct], metric="correct")
    path = sweep.run(confirm=False).side_by_side().save_cases("failures.jsonl")
    part = sweep.run(only=kind(path), confirm=False)
    assert (sorted(part.df["case_name"]), part.facts.subset.how) == (["c1", "c3", "c4"], "outcome")
