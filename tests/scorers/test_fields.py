"""`scorers.fields` on the values that real outputs and case files hold."""

import datetime as dt
import enum
import json
import uuid
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field
from pydantic_evals import Case, Dataset

import oryxnb as ev
from oryxnb.scorers import fields

DAY = dt.date(2026, 3, 4)


class Currency(enum.Enum):
    EUR = "EUR"


class Address(BaseModel):
    city: str
    zip: str = Field(alias="postCode")


class Invoice(BaseModel):
    total: Decimal
    issued: dt.date
    address: Address | None = None
    skus: list[str] = []


@dataclass
class Line:
    sku: str
    count: int


def scored(*pairs, names=None):
    """The frame of a sweep over (expected, output) pairs."""
    outputs = [output for _, output in pairs]
    cases = [Case(name=f"c{n}", inputs=n, expected_output=expected) for n, (expected, _) in enumerate(pairs)]
    return ev.sweep(lambda n: outputs[n], cases=cases, evaluators=[fields(names)], confirm=False).df


def column(df, name):
    return [None if pd.isna(cell) else cell for cell in df[name].tolist()]


SAME = [
    ("['a']", ["a"]),
    ("12.50", 12.5),
    ("12.50", Decimal("12.5")),
    (0.1, Decimal("0.10")),
    (0.3, 0.1 + 0.2),
    ("7", 7),
    (7, np.float64(7)),
    ("-1e-05", -0.00001),
    ("TRUE", True),
    ("no", False),
    ("2026-03-04", DAY),
    (dt.datetime(2026, 3, 4), DAY),
    ("2026-03-04T10:00:00Z", dt.datetime(2026, 3, 4, 11, tzinfo=dt.timezone(dt.timedelta(hours=1)))),
    ("10:30", dt.time(10, 30)),
    ("EUR", Currency.EUR),
    (str(uuid.UUID(int=5)), uuid.UUID(int=5)),
    (None, None),
    (float("nan"), None),
    ('["a", "b"]', ("a", "b")),
    ({"b", "a"}, ["a", "b"]),
    ([{"sku": "A", "count": "2"}], [Line("A", 2)]),
    ([], []),
]
DIFFERENT = [
    ("007", 7),
    ("007", "7"),
    ("1.10", "1.1"),
    (1, True),
    ("1", True),
    (0, False),
    (12.5, 12.51),
    (10**17, 10**17 + 1),
    ("1,000", 1000),
    ("NaN", 1.0),
    ("Oslo", "oslo"),
    ("Oslo", "Oslo "),
    (None, ""),
    (None, "None"),
    (None, 0),
    (None, []),
    ("04/03/2026", DAY),
    ("2026-03-04T10:00", DAY),
    (dt.datetime(2026, 3, 4), dt.datetime(2026, 3, 4, tzinfo=dt.UTC)),
    (["a", "b"], ["b", "a"]),
    (["a"], ["a", "a"]),
    ({"a", "b"}, ["a", "a"]),
    (["a"], "a"),
    ([1], [True]),
    ([{"sku": "A"}], [None]),
]


def test_values_are_compared_by_what_they_mean_whichever_side_is_text():
    pairs = [*SAME, *DIFFERENT]
    swapped = [(second, first) for first, second in pairs]
    df = scored(*(({"x": expected}, {"x": output}) for expected, output in [*pairs, *swapped]))
    assert column(df, "evaluator_error") == [None] * len(df)
    right = column(df, "fields.x")
    assert [pair for pair, is_right in zip(pairs, right, strict=False) if is_right] == SAME
    assert right[len(pairs) :] == right[: len(pairs)]


def test_a_model_is_scored_against_the_text_of_a_csv():
    Path("invoices.csv").write_text(
        "text,expected.total,expected.issued,expected.address.city,expected.address.postCode,expected.skus\n"
        'a,12.50,2026-03-04,Oslo,0150,"[""A""]"\n'
        "b,12.50,2026-03-05,,,[]\n"
    )

    def extract(text):
        address = Address(city="Oslo", postCode="0150") if text == "a" else None
        return Invoice(total="12.5", issued=DAY, address=address, skus=["A"])

    cases = ev.load_cases("invoices.csv", inputs="text")
    df = ev.sweep(extract, cases=cases, evaluators=[fields()], confirm=False).df
    assert column(df, "fields") == [1, 0.6]
    assert column(df, "fields_reason") == [None, "Wrong: issued, skus."]
    assert df["fields.issued_reason"][1] == "Expected '2026-03-05', got 2026-03-04."
    assert df["fields.skus_reason"][1] == "Expected a list of 0, got 1: [] against ['A']."


def test_a_field_that_is_not_expected_is_unmeasured_and_one_that_is_missing_is_wrong():
    df = scored(
        ({"a": 1}, {"a": 1, "b": 2}),
        ({"a": 1, "b": None}, {"a": 1, "b": 2}),
        ({"a": 1, "b": None}, {"a": 1}),
        (json.dumps({"a": 1, "b": None}), json.dumps({"a": 1, "b": None})),
        (None, {"a": 1}),
    )
    assert column(df, "fields.b") == [None, False, False, True, None]
    assert column(df, "fields") == [1, 0.5, 0.5, 1, None]
    assert column(df, "fields.b_reason")[1:3] == ["Expected null, got 2.", "Expected null, but b is missing."]


def test_an_output_that_is_no_object_has_no_field_right():
    df = scored(*(({"a": None}, output) for output in (None, "Sorry.", '```json\n{"a": null}\n```', "null", [1])))
    assert column(df, "fields") == [0] * 5
    assert "Remove the code fence" in df["fields_reason"][2]


def test_names_choose_fields_whole_objects_and_parts_of_lists():
    expected = {"to": {"city": "Oslo", "zip": "1"}, "lines": [{"sku": "A", "count": 1}, {"sku": "B", "count": 2}]}
    output = {"to": {"city": "Oslo", "zip": "2"}, "lines": [Line("A", 1), Line("B", 3)]}
    df = scored((expected, output), names=["to", "to.city", "lines", "lines.*.sku", "lines[0].count"])
    assert df.filter(regex=r"^fields\.").iloc[0].dropna().to_dict() == {
        "fields.to": False,
        "fields.to_reason": "Expected '1' at zip, got '2'.",
        "fields.to.city": True,
        "fields.lines": False,
        "fields.lines_reason": "Expected 2 at 1.count, got 3.",
        "fields.lines.*.sku": True,
        "fields.lines.0.count": True,
    }


@pytest.mark.parametrize(
    ("expected", "names", "metric", "message"),
    [
        ({"total": 1}, ["totl"], "fields", "names 'totl', which no case expects. Did you mean 'total'"),
        ({"to": None}, ["to.city"], "fields", "names 'to.city'"),
        ({"lines": []}, ["lines.*.sku"], "fields", "names 'lines"),
        ({"total": 1}, None, "fields.totl", "Did you mean 'fields.total'"),
        ("12.50", None, "fields", "needs an object as the expected value, but the case 'a' has '12.50'"),
        (None, None, "fields", "no case has one"),
    ],
)
def test_a_mistake_is_refused_when_the_sweep_is_built(expected, names, metric, message):
    cases = [Case(name="a", inputs=1, expected_output=expected)]
    with pytest.raises(ev.SetupError, match=message):
        ev.Sweep(str, cases=cases, evaluators=[fields(names)], metric=metric)


@pytest.mark.parametrize("names", [[], [1], 3, ""])
def test_names_must_be_names(names):
    with pytest.raises(ev.ArgumentError):
        fields(names)


def test_a_name_that_the_cases_misspell_gives_no_figure_to_trust():
    cases = [Case(inputs=n, expected_output={"totl": 1, "issued": DAY}) for n in range(3)]
    options = {"cases": cases, "evaluators": [fields()], "metric": "fields", "confirm": False, "max_failure_rate": 1}
    typed = ev.sweep(lambda _: Invoice(total=1, issued=DAY), **options).verdict()
    assert "'totl', which is no field of Invoice. Did you mean 'total'?" in str(typed)
    assert typed.conclusion == "No result: fields is NOT MEASURED."
    plain = ev.sweep(lambda _: {"total": 1, "issued": DAY}, **options).verdict()
    assert plain.conclusion.endswith("but fields.totl looks like a misspelling of 'total'.")
    assert plain.gate().code == typed.gate().code == 3


def test_it_is_free_and_scores_again_only_when_its_names_or_the_expected_values_change():
    def sweep(names, b=2):
        cases = [Case(inputs=1, expected_output={"a": 1, "b": b})]
        return ev.Sweep(lambda _: {"a": 1, "b": 1}, cases=cases, evaluators=[fields(names)])

    assert sweep(None).run(confirm=False).df["fields"].item() == 0.5
    # No approval is given, and none is needed.
    results = [sweep(["a"]).run(), sweep("b").run(), sweep("b", b=1).run(), sweep("b", b=True).run()]
    assert [(r.df["fields"].item(), r.new_calls, r.unchecked) for r in results] == [(v, 0, 0) for v in (1, 0, 1, 0)]
    assert not sweep(None).plan().untracked


def test_it_is_a_pydantic_evals_evaluator():
    dataset = Dataset(name="d", cases=[Case(inputs=1, expected_output={"a": 1, "b": 2})], evaluators=[fields()])
    case = dataset.evaluate_sync(lambda _: {"a": 1}, progress=False).cases[0]
    assert (case.scores["fields"].value, case.assertions["fields.b"].value) == (0.5, False)


def test_cases_that_spell_one_field_two_ways_are_refused():
    with pytest.raises(ev.ColumnError, match="both 'due_date' and 'dueDate'"):
        scored(({"due_date": 1}, {}), ({"dueDate": 1}, {}))


def test_a_sheets_lists_may_be_written_by_pandas_or_spread_over_columns():
    expected = {"tags": "['a', 'b']", "items": {"0": {"sku": "x"}, "1": {"sku": None}}}
    one, two = ({"tags": ["a", "b"], "items": [{"sku": "x"}] * count} for count in (1, 2))
    assert column(scored((expected, one), (expected, two)), "fields_reason") == [None, "Wrong: items.1.sku."]
