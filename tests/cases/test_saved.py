import datetime as dt
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from pydantic_evals import Case
from pydantic_evals.evaluators import Contains, LLMJudge

import oryxnb as ev
from oryxnb._cases.formats.assertions import Assertion
from oryxnb._cases.formats.saved_cases import save_cases
from oryxnb._core.run_info import Subset
from tests.cases.files import refusal, write
from tests.support.data import CHECKOUT
from tests.support.sweeps import numbers

FORMATS = ["jsonl", "json", "yaml", "csv"]
FAILURES = Subset(how="outcome", cases=4, of=200, detail="failures in v2")


class Order(BaseModel):
    zip: str
    due: dt.date


CASES = [
    Case(name="007", inputs="@notes/a.md", expected_output="NO", metadata={"gold": "Yes", "score": 1e-7}),
    Case(name="b", inputs=Order(zip="02134", due=dt.date(2026, 1, 2)), expected_output=(1, 2.0), metadata=["x"]),
    Case(name="c", inputs={"Text": "=1+1\r\n", "$": None}, evaluators=[Contains("a"), LLMJudge("Kind?")]),
    Case(name="d", inputs="", expected_output=0, metadata={}, evaluators=[Assertion("not-contains", "x", "tame")]),
]


@pytest.mark.parametrize("suffix", FORMATS)
def test_saved_cases_read_back_equal_with_their_mark(suffix):
    loaded = ev.load_cases(save_cases(CASES, f"sets/failures.{suffix}", FAILURES))
    assert loaded == CASES
    assert loaded.subset == FAILURES
    assert "Picked by their outcome out of 200 (failures in v2)" in repr(loaded)


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_first_format_still_reads(suffix):
    loaded = ev.load_cases(CHECKOUT / f"tests/fixtures/v1/saved_cases.{suffix}")
    assert (loaded, loaded.subset) == (CASES, FAILURES)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@given(values, values, st.sampled_from(FORMATS))
def test_any_plain_value_reads_back(inputs, expected, suffix):
    cases = [Case(name="a", inputs=inputs, expected_output=expected)]
    assert repr(list(ev.load_cases(save_cases(cases, f"any.{suffix}")))) == repr(cases)


def test_the_mark_follows_the_cases_into_other_lists_and_files():
    loaded = ev.load_cases(save_cases(CASES, "a.jsonl", FAILURES))
    assert loaded[:2].subset == replace(FAILURES, cases=2)
    assert ev.load_cases([case for case in loaded if case.name == "b"]).subset == replace(FAILURES, cases=1)
    assert ev.load_cases(save_cases(loaded, "b.yaml")).subset == FAILURES
    mixed = ev.load_cases(loaded + numbers(6)).subset
    assert mixed == Subset(how="outcome", cases=10, detail="failures in v2, for 4 of them")
    assert ev.load_cases(CASES).subset is None


def test_saved_cases_keep_their_keys():
    def same(ctx):
        return ctx.name, ctx.metadata, ctx.expected_output

    cases = [replace(case, evaluators=[]) for case in CASES]
    options = {"evaluators": [lambda ctx: str(same(ctx))]}
    ev.sweep(str, cases=cases, confirm=False, **options)
    plan = ev.Sweep(str, cases=save_cases(cases[1:], "a.csv", FAILURES), **options).plan()
    assert (plan.new_calls, plan.new_scores) == (0, 0)


def test_a_spreadsheet_finds_no_formula_in_a_saved_csv():
    text = save_cases([Case(name="-a", inputs="=1+1", expected_output="@x")], "a.csv").read_text()
    assert text.splitlines()[1].startswith('"""-a""","""=1+1""","""@x"""')


def test_what_a_file_cannot_hold_is_named_and_other_cases_are_not_overwritten():
    with pytest.raises(ev.SetupError, match=r"'a' cannot be saved: its inputs\['f'\] is a "):
        save_cases([Case(name="a", inputs={"f": len})], "a.json")
    with pytest.warns(UserWarning, match="cannot hold these evaluators"):
        save_cases([Case(name="a", inputs=1, evaluators=[lambda ctx: True])], "a.json")
    with pytest.raises(ev.SetupError, match="holds other cases"):
        save_cases(CASES, write("all.csv", "question\nhi\n"))
    assert Path("all.csv").read_text() == "question\nhi\n"


def test_a_newer_or_damaged_file_is_refused_and_a_missing_class_is_named():
    def line(inputs, version=1):
        return json.dumps({"inputs": inputs, "__oryxnb": {"format": version}})

    assert "newer oryxnb" in refusal("a.jsonl", line("x", version=2))
    assert "line 1, column 'inputs'" in refusal("a.jsonl", line({"$": "fraction", "v": "1e999999999"}))
    with pytest.warns(UserWarning, match="Gone objects, and that class is not defined"):
        cases = ev.load_cases(write("a.jsonl", line({"$": "model", "type": "gone:Gone", "v": {"n": 1}})))
    assert cases[0].inputs == {"n": 1}
