import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import oryxnb as ev
from oryxnb import checks as c
from tests.cases.files import write
from tests.support.data import CHECKOUT

RELEASED = CHECKOUT / "tests/fixtures/checks_v1"
EMPTY = {"name": "empty", "output": "", "checks": [{"type": "nonEmpty"}]}
SEARCH = {"name": "search", "args": {"q": 1}}


def test_the_released_format_runs_with_every_type():
    report = c.run_all(c.load_fixtures(RELEASED))
    assert [(r.name, r.passed, r.result.passed) for r in report.results] == [
        ("a good ticket", True, True),
        ("a bad call", True, False),
    ]


@pytest.mark.parametrize(
    ("expected", "mismatches"),
    [
        (None, ["Expected to pass, but it failed."]),
        ({"passed": False}, []),
        ({"codes": ["missing_field"]}, []),
        (
            {"passed": False, "codes": ["invalid_json"]},
            ["Expected the codes ['invalid_json'], but found ['missing_field']."],
        ),
    ],
)
def test_a_fixture_passes_when_its_outcome_is_the_expected_one(expected, mismatches):
    result = c.run_fixture(EMPTY | {"expected": expected})
    assert (result.passed, result.mismatches) == (not mismatches, mismatches)


@pytest.mark.parametrize(
    ("spec", "output", "code"),
    [
        ({"type": "requiredFields", "fields": ["a"]}, {}, "missing_field"),
        ({"type": "noExtraFields", "allowedFields": ["a"]}, {"b": 1}, "schema_violation"),
        ({"type": "enum", "values": ["a"]}, "b", "invalid_enum"),
        ({"type": "fieldType", "expectedType": "string"}, 1, "invalid_type"),
        ({"type": "toolCall", "name": "search", "argTypes": {"q": "string"}}, SEARCH, "invalid_type"),
        ({"type": "toolCallOneOf", "tools": ["other"]}, SEARCH, "tool_call_mismatch"),
        ({"type": "json"}, "{", "invalid_json"),
        ({"type": "nonEmpty"}, "", "missing_field"),
        ({"type": "regex", "pattern": "a", "flags": "i"}, "b", "policy_violation"),
        ({"type": "range", "field": "n", "min": 0, "max": 1}, {"n": 2}, "policy_violation"),
    ],
)
def test_each_type_of_spec_builds_its_check(spec, output, code):
    assert c.evaluate(output, c.build_checks([spec])).failures[0].code == code


def test_a_folder_is_searched_in_order_without_its_hidden_copies():
    for name in ("f/b.json", "f/a/z.json", "f/.ipynb_checkpoints/b.json", "f/notes.txt"):
        write(name, "\ufeff" + json.dumps(EMPTY | {"name": name}))
    assert [fixture.name for fixture in c.load_fixtures("f")] == ["f/a/z.json", "f/b.json"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"checks": [{"type": "nonempty"}]}, "fixture 2: check 1: .*Did you mean 'nonEmpty'"),
        (
            {"checks": [{"type": "json"}, {"type": "range", "min": 0, "mx": 1}]},
            "check 2: .*Did you mean 'max'",
        ),
        ({"checks": [{"type": "enum", "field": "a"}]}, "needs the key 'values'"),
        ({"checks": []}, "nothing could fail"),
        ({"expect": {}}, "Did you mean 'expected'"),
        ({"expected": {"passed": "no"}}, "'expected' is like"),
        ({"version": 2}, "Upgrade"),
    ],
)
def test_a_fixture_that_cannot_be_read_is_named_with_the_fix(change, message):
    with pytest.raises(ev.SetupError, match=message):
        c.load_fixtures(write("a.json", json.dumps([EMPTY, EMPTY | change])))


SPECS = [spec for fixture in json.loads((RELEASED / "tickets.json").read_text()) for spec in fixture["checks"]]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "search", "(", "0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "args", "id"]), inner),
    max_leaves=4,
)


@given(JSON)
def test_any_value_in_a_spec_or_an_output_gives_a_result_or_a_clear_refusal(value):
    checks = c.build_checks(SPECS)
    for spec in SPECS:
        for key in {*spec, "field", "name", "severity"}:
            try:
                checks += c.build_checks(spec | {key: value})
            except ev.SetupError:
                continue
    assert [f for f in c.evaluate(value, checks).failures if f.severity == "critical"] == []
