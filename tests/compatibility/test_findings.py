"""Every kind of finding keeps its name, level and fields, and a verdict keeps its keys and figures."""

import json

import pytest

from tests.compatibility.recordings import ANY, departures, recorded
from tests.compatibility.situations import SITUATIONS

VERDICTS = recorded("verdicts")
# The remark that something is "not tracked" has become a finding of its own, which the gate heeds.
VERDICTS["code_found_by_name"]["findings"][0] |= {"kind": "unchecked", "level": "serious"}
# Labels on the outputs that an edit left alone were taken for a random sample, so those figures were wrong.
del VERDICTS["edited_outputs"]["corrected"]
VERDICTS["edited_outputs"]["findings"] = [
    x for x in VERDICTS["edited_outputs"]["findings"] if x["kind"] == "gapped_sample"
]


@pytest.mark.parametrize("name", VERDICTS)
def test_a_verdict_finds_what_it_found(name):
    program, _ = SITUATIONS[name]
    then, verdict = VERDICTS[name], program().verdict()
    assert departures(then, json.loads(json.dumps(verdict.to_dict(), allow_nan=False))) == []
    # Only the JSON gives every finding a sentence.
    findings = [{key: value for key, value in found.items() if key != "text"} for found in then["findings"]]
    assert departures({"winner": then["winner"], "conclusion": ANY, "findings": findings}, verdict) == []


THEN = {"n": 1, "text": ANY, "findings": [{"kind": "a", "level": "note"}]}


def test_additions_and_new_wording_agree_with_a_recording():
    now = {"n": 1, "text": "new", "more": 2, "findings": [{"kind": "b"}, {"kind": "a", "level": "note", "more": 3}]}
    assert departures(THEN, now) == []


@pytest.mark.parametrize(
    "now",
    [
        THEN | {"n": 2},
        {"n": 1, "findings": THEN["findings"]},
        THEN | {"findings": [{"kind": "renamed", "level": "note"}]},
        THEN | {"findings": [{"kind": "a", "level": "warning"}]},
    ],
)
def test_a_changed_value_a_removal_or_a_rename_departs_from_a_recording(now):
    assert len(departures(THEN, now)) == 1
