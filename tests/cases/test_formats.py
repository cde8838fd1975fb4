import datetime as dt
import json
import zipfile
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected, IsInstance

import oryxnb as ev
from tests.cases.files import inputs, load, refusal, write

ROWS = [
    {"name": "c1", "question": "Où ?\nIci", "expected": "007", "urgent": "yes", "holdout": "0"},
    {"name": "c2", "question": "NA", "expected": None, "urgent": "no", "holdout": None},
    {"name": "c3", "question": "later", "expected": "x", "urgent": "no", "holdout": "1"},
]


def workbook(*rows, edit=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if edit:
        edit(book)
    book.save("cases.xlsx")
    return "cases.xlsx"


SOURCES = {
    "dicts": lambda: ROWS,
    "generator": lambda: iter(ROWS),
    "frame": lambda: pd.DataFrame(ROWS),
    "frame indexed by name": lambda: pd.DataFrame(ROWS).set_index("name"),
    "csv": lambda: write("a.csv", pd.DataFrame(ROWS).to_csv(index=False)),
    "tsv": lambda: write("a.TSV", pd.DataFrame(ROWS).to_csv(index=False, sep="\t")),
    "json": lambda: write("a.json", json.dumps(ROWS)),
    "json under cases": lambda: write("a.json", json.dumps({"cases": ROWS})),
    "jsonl": lambda: write("a.jsonl", "\n\n".join(map(json.dumps, ROWS))),
    "jsonl as an array": lambda: write("a.jsonl", json.dumps(ROWS, indent=1)),
    "yaml": lambda: write("a.yaml", yaml.safe_dump(ROWS)),
    "yaml under cases": lambda: write("a.yml", yaml.safe_dump({"cases": ROWS})),
    "yaml documents": lambda: write("a.yml", yaml.safe_dump_all(ROWS)),
    "parquet": lambda: write("a.parquet", pd.DataFrame(ROWS, index=[5, 3, 9]).to_parquet()),
    "xlsx": lambda: workbook(["March export"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_is_routed_alike(source):
    cases = ev.load_cases(SOURCES[source](), inputs="question")
    assert cases == [
        Case(name="c1", inputs="Où ?\nIci", expected_output="007", metadata={"urgent": True, "holdout": False}),
        Case(name="c2", inputs="NA", metadata={"urgent": False, "holdout": None}),
    ]
    assert [case.name for case in cases.excluded] == ["c3"]


def test_a_frame_keeps_its_types_as_plain_python():
    frame = pd.DataFrame(
        {"n": [np.int64(3)], "when": [pd.Timestamp("2024-03-01")], "tags": [np.array([1, 2])], "gap": [pd.NA]}
    )
    (case,) = ev.load_cases(frame)
    assert case.inputs == {"n": 3, "when": dt.datetime(2024, 3, 1), "tags": [1, 2], "gap": None}
    assert [type(value) for value in case.inputs.values()] == [int, dt.datetime, list, type(None)]


@pytest.mark.parametrize("text", ["NO", "off", "10:30", "007", "1.10", "1e3", "0x1F", "1_000", "2024-03-01", "+1", "="])
def test_yaml_leaves_text_as_text(text):
    assert inputs(load("a.yaml", f"- q: {text}\n", inputs="q")) == [text]


def test_yaml_keeps_the_types_that_json_has_and_merges_keys():
    text = "base: &b {n: 3, x: 0.5}\ncases:\n- {<<: *b, x: -1.5, on: true, s: '3', t: !!str 4, z: ~}\n"
    cases = load("a.yaml", text)
    assert inputs(cases) == [{"n": 3, "x": -1.5, "on": True, "s": "3", "t": "4", "z": None}]
    assert "not read: 'base'" in repr(cases)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
LADDER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", LAUGHS, "aliases expand to over 5,000,000"),
        ("a.yaml", LADDER, "nested more than 100"),
        ("a.yaml", "- &a {q: *a}", "no finished anchor"),
        ("a.yaml", "[" * 100_000, "nested more than 100"),
        ("a.yaml", "- q: !!python/name:os.getcwd ''", "tag"),
        ("a.yaml", "- q: a\n  q: b\n", "line 2: the key 'q' appears twice"),
        ("a.yaml", "- q: @acme hi\n", "line 1, column 6"),
        ("a.yaml", "- q: {{name}}\n", "Put quotes"),
        ("a.yaml", "- q: a\n---\n- q: b\n", "line 3: a second document"),
        ("a.yaml", "- q: a\n- hello\n", "line 2: a case needs named fields"),
        ("a.yaml", "# nothing\n", "no cases"),
        ("a.json", "[" * 100_000, "nested more than 100"),
        ("a.jsonl", '{"q":' + "[" * 100_000, "nested more than 100"),
        ("a.json", '[{"q": "a",\n"q": "b"}]', 'line 2: the key "q" appears twice'),
        ("a.json", '[{"q": "a"},\n]', "not valid JSON"),
        ("a.json", '{"q": "a"}\n{"q": "b"}', ".jsonl"),
        ("a.json", '{"tests": []}', "['tests']"),
        ("a.json", '[{"q": ' + "1" * 5000 + "}]", "quotes"),
        (
            "a.json",
            '{"x": [{}], "cases": [\n{"name": "a", "q": "{"},\n\n{"name": "a", "q": 2}]}',
            "line 4: the name 'a' is also used at line 2",
        ),
        ("a.jsonl", '{"q": 1}\n{"q": }\n{q}\n', "line 3, column 2"),
        ("a.xlsx", "not a workbook", "Save it as .xlsx"),
        ("a.parquet", "not parquet", "not a readable parquet"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_document_is_refused_with_its_place_and_cause(name, text, message):
    assert message in refusal(name, text)


def test_a_unicode_line_separator_does_not_end_a_json_line():
    assert inputs(load("a.jsonl", '{"q": "a\u2028b"}\n', inputs="q")) == ["a\u2028b"]


@pytest.mark.parametrize("file", ["set.yaml", "set.json"])
def test_a_pydantic_evals_dataset_keeps_its_meaning(file):
    first = Case(
        name="a",
        inputs={"q": "@@x/y.md"},
        expected_output=1e-5,
        metadata={"n": 1},
        evaluators=[Contains("x")],
    )
    second = Case(name="b", inputs="NO", expected_output=[1, None])
    Dataset[Any, Any, Any](name="set", cases=[first, second], evaluators=[EqualsExpected(), IsInstance("str")]).to_file(
        file
    )
    cases = ev.load_cases(file)
    first.evaluators += [EqualsExpected(), IsInstance("str")]
    second.evaluators += [EqualsExpected(), IsInstance("str")]
    assert cases == [first, second]
    assert "run on every case: EqualsExpected, IsInstance" in repr(cases)


def test_inputs_picks_fields_out_of_a_dataset():
    (case,) = load("a.yaml", "cases:\n- inputs: {q: hi, weight: 0.50}\n", inputs="q")
    assert (case.inputs, case.metadata) == ("hi", {"weight": 0.5})


def test_evaluators_that_a_list_of_cases_cannot_hold_are_never_dropped_silently():
    assert "custom_evaluator_types" in refusal("a.yaml", "cases:\n- inputs: hi\nevaluators: [Mine]\n")
    with pytest.warns(UserWarning, match="report_evaluators"):
        load("a.yaml", "cases:\n- inputs: hi\nreport_evaluators: [Mine]\n")


def test_a_sheet_reads_as_its_text():
    def formats(book):
        book.active["A2"].number_format = "00000"
        book.active["B2"].number_format = book.active["C2"].number_format = "0.00"

    values = [2134, 9.5, 0.125, 0.1 + 0.2, dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 9, 5), True]
    (case,) = ev.load_cases(workbook(list("abcdefg"), values, edit=formats))
    assert list(case.inputs.values()) == [
        "02134",
        "9.50",
        "0.125",
        "0.3",
        "2024-03-01",
        "2024-03-01 09:05:00",
        "TRUE",
    ]


def test_a_title_right_above_a_sheets_header_is_left_out():
    assert inputs(ev.load_cases(workbook(["Export"], ["Q", "Topic"], ["a", "b"]))) == [{"q": "a", "topic": "b"}]


@pytest.mark.parametrize(
    "rows", [[["Q"], ["a"], ["Why?", "note"], ["c"]], [["Q", "A"], [], ["a", "b", "note"], ["c", "d"]]]
)
def test_a_note_in_the_margin_is_not_taken_for_the_header(rows):
    with pytest.raises(ev.CaseFileError, match=r"row 3, column \d: this cell has no header"):
        ev.load_cases(workbook(*rows))


def test_a_sheet_that_spans_too_many_cells_is_refused(monkeypatch):
    monkeypatch.setattr("oryxnb._cases.formats.workbook.MAX_CELLS", 10_000)
    with pytest.raises(ev.CaseFileError, match="Delete unused rows and columns"):
        ev.load_cases(workbook(["q"], {"A": "a", "XFD": "b"}))


def test_a_cell_merged_down_belongs_to_each_row():
    file = workbook(["q", "topic"], ["a", "billing"], ["b"], edit=lambda book: book.active.merge_cells("B2:B3"))
    assert [case.metadata for case in ev.load_cases(file, inputs="q")] == [{"topic": "billing"}] * 2


@pytest.mark.parametrize(("value", "message"), [("=1+1", "no saved value"), ("#N/A", "the error #N/A")])
def test_a_cell_with_no_usable_value_is_named(value, message):
    with pytest.raises(ev.CaseFileError, match=f"cell B2: .*{message}"):
        ev.load_cases(workbook(["q", "expected"], ["a", value]))


def test_the_sheet_with_the_columns_is_read_and_the_others_are_mentioned():
    file = workbook(["q", "expected"], ["a", "b"], edit=lambda book: book.create_sheet("Notes", 0).append(["Read me"]))
    with pytest.warns(UserWarning, match="not 'Notes'"):
        cases = ev.load_cases(file)
    assert cases == ev.load_cases(file, sheet="Sheet") == ev.load_cases(file, sheet=1)
    with pytest.raises(ev.CaseFileError, match="'Notes', 'Sheet'"):
        ev.load_cases(file, sheet="Cases")


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unopened():
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "x")
        archive.getinfo("sheet.xml").file_size = 2**30 + 1
    with pytest.raises(ev.CaseFileError, match="1 GB"):
        ev.load_cases("a.xlsx")
