"""Files as public datasets and other eval tools lay them out."""

import bz2
import gzip
import json
import lzma
from itertools import product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic_evals.evaluators import LLMJudge

import oryxnb as ev
from tests.cases.files import inputs, load, refusal, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    "column",
    [
        "ideal",
        "answer",
        "target",
        "reference",
        "gold",
        "label",
        "solution",
        "output",
        "gold_label",
        "correctAnswer",
        "ground_truth",
        "answers",
        "gt",
        "y_true",
        "correct_option",
    ],
)
def test_an_input_that_looks_like_the_answer_is_refused_until_it_is_placed(column):
    message = refusal("a.csv", f"question,{column}\n2 + 3?,5\n")
    assert f"expected='{column}'" in message
    assert "inputs=['question']" in message
    assert inputs(ev.load_cases("a.csv", expected=column)) == [{"question": "2 + 3?"}]
    assert load("a.csv", f"question,{column}\n2 + 3?,5\n", inputs=["question", column]).notices == ()


def test_an_answer_is_found_in_any_row_and_beside_another_expected_column():
    rows = [{"item": {"question": n} | ({"solution": 1} if n == 70 else {}), "expected": 1} for n in range(100)]
    with pytest.raises(ev.CaseFileError, match=r"'item\.solution' looks like the answer"):
        ev.Sweep(str, cases=rows)


SPAN = {"traceId": "5b8e", "spanId": "eee1", "name": "chat", "attributes": []}
JAEGER = {"data": [{"traceID": "5b8e", "spans": [SPAN] * 40}], "total": 1}
OTLP = {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": [SPAN] * 40}]}]}


@pytest.mark.parametrize(
    ("name", "document"),
    list(product(["a.json", "a.jsonl"], [OTLP, {"batches": OTLP["resourceSpans"]}, JAEGER])),
)
def test_an_export_of_spans_is_not_one_case(name, document):
    assert "OpenTelemetry export" in refusal(name, json.dumps(document))
    with pytest.raises(ev.CaseFileError, match="OpenTelemetry export"):
        ev.Sweep.from_outputs(name, outputs="output")


def test_cases_with_no_expected_value_are_counted_on_the_preview_and_the_bill():
    with pytest.warns(UserWarning, match="No case has an expected value"):
        blank = load("a.csv", "question,expected\na,\nb,\n")
    some, none = load("b.csv", "question,expected\na,1\nb,\n"), load("c.csv", "question\na\nb\n")
    for shown in (repr, lambda cases: str(ev.Sweep(str, cases=cases).plan())):
        assert "2 with no expected value" in shown(blank)
        assert "1 with no expected value" in shown(some)
        assert "no expected value" not in shown(none)


def test_a_misspelt_holdout_column_never_lets_its_cases_run():
    assert "Did you mean 'holdout'" in refusal("a.csv", "question,holdot\na,1\nb,\n", inputs="question")


def test_a_column_about_the_answer_is_not_taken_for_it():
    assert load("a.csv", "text,target_language,output_format,answer_choices\na,b,c,d\n").notices == ()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Where is my parcel?\nI was charged twice.\nHow do I reset my password?\n"),
        ("a.txt", 'Hi, where is my parcel?\n"Express", you said\tyes\n\nHello, again\n'),
        ("a.txt", "reset my password\ntrack it\ncancel\n"),
        ("a.txt", "荷物はどこですか。\n返金\n解約\n"),
        ("a.csv", 'Where is my parcel?\r\n"Hi, I was charged twice"\r\nCancel\r\n'),
    ],
)
def test_a_list_of_prompts_never_loses_its_first_line(name, text):
    assert "header=False" in refusal(name, text)
    cases = load(name, text, header=False)
    assert len(cases) == 3
    assert cases[0].inputs == text.splitlines()[0]


def test_a_short_first_line_of_a_text_file_is_named_as_the_header():
    with pytest.warns(UserWarning, match="'Hello' was taken as the header"):
        load("a.txt", "Hello\nWhere is my parcel?\n")
    assert len(load("a.txt", "prompt\nWhere is my parcel?\n")) == 1


def test_several_columns_with_no_header_are_refused_but_a_forms_questions_are_headers():
    assert "line 1" in refusal("a.csv", "Where is my parcel?,shipping\nIt is late,shipping\n")
    assert "line 1" in refusal("a.csv", "Capital of Peru?,Lima\nCapital of Chile?,Santiago\n")
    assert "reads one column" in refusal("a.csv", "Where is it?,shipping\n", header=False)
    assert len(load("a.csv", "Timestamp,What is your question?\n10:30,Where is it?\n")) == 1
    assert inputs(load("a.csv", "What is your question?\nWhy?\n", inputs="What is your question?")) == ["Why?"]


def scores(cases, output):
    result = ev.sweep(lambda inputs: output, cases=cases, confirm=False)
    columns = [column for scorer in result.facts.scorers for column in scorer.columns]
    return [row.dropna().to_dict() for _, row in result.df[columns].iterrows()]


def test_promptfoos_sheet_gives_each_case_its_assertions():
    text = (
        "question,__expected1,__expected2,__metadata:topic,__metadata:tags[]\n"
        'Capital?,icontains: lima,not-contains: Cusco,places,"a, b"\n'
        "JSON?,is-json,contains: 5,format,\n"
        'Lima,"contains-any: x, {{question}}",Lima,places,\n'
    )
    cases = load("a.csv", text)
    assert (cases[0].inputs, cases[0].expected_output) == ({"question": "Capital?"}, None)
    assert cases[0].metadata == {"topic": "places", "tags": ["a", "b"]}
    assert scores(cases, "Lima") == [
        {"icontains": True, "not_contains": True},
        {"is_json": False, "contains": False},
        {"contains_any": True, "equals": True},
    ]


def test_promptfoos_records_are_read_alike():
    text = """
prompts: [{raw: "{{q}}"}]
providers: [{id: echo}]
defaultTest:
  assert: [{type: contains-json}]
tests:
  - description: first
    vars: {q: hi}
    assert: [{type: regex, value: "^a", metric: opens}, {type: equals, value: {n: 1}}]
"""
    cases = load("promptfooconfig.yaml", text)
    assert (inputs(cases), cases[0].metadata) == ([{"q": "hi"}], {"description": "first"})
    assert scores(cases, {"n": 1}) == [{"contains_json": True, "opens": False, "equals": True}]
    assert load("a.csv", "q,__expected\na,llm-rubric: Is kind\n")[0].evaluators == [LLMJudge("Is kind")]


@pytest.mark.parametrize(
    ("cell", "named"),
    [
        ("javascript: output.length < 9", "'javascript' is not supported"),
        ("similar(0.8): hello", "'similar' is not supported"),
        ("not-is-html", "'not-is-html' is not supported"),
        ("contain: x", "'contain' is not supported"),
        ("file://check.py", "'file' is not supported"),
        ("is-json: {type: object}", "schema"),
        ("contains: {{q | upper}}", "not supported"),
        ("regex: (", "regex '(' is not supported"),
    ],
)
def test_an_assertion_that_is_not_supported_is_refused_by_name(cell, named):
    message = refusal("a.csv", f"q,__expected\na,{cell}\n")
    assert named in message
    assert "line 2, column '__expected'" in message


def test_plain_answers_under_promptfoos_column_are_expected_values():
    (case,) = load("a.csv", "q,__expected\na,Answer: 5\n")
    assert (case.expected_output, case.evaluators) == ("Answer: 5", [])


@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]
)
def test_texts_that_become_booleans_are_named_or_kept(suffix, pack):
    data = pack(b'{"question": "Is ice cold?", "gold": "Yes", "holdout": "no", "metadata": {"level": 1}}\n')
    with pytest.warns(UserWarning, match="texts in 'gold' became booleans"):
        cases = load(f"a.jsonl{suffix}", data, inputs="question")
    assert cases[0].metadata["gold"] is True
    assert "texts in 'gold' became booleans" in repr(cases)
    kept = load(f"a.jsonl{suffix}", data, inputs="question", booleans=False)
    assert kept[0].metadata == {"gold": "Yes", "holdout": False, "metadata": {"level": 1}}


def test_a_packed_file_that_is_cut_short_or_too_large_is_refused(monkeypatch):
    assert "cannot be unpacked" in refusal("a.csv.gz", gzip.compress(b"q\na\n")[:-9])
    monkeypatch.setattr("oryxnb._cases.case_file.MAX_BYTES", 2**20)
    assert "unpacks to over 1 MB" in refusal("a.csv.gz", gzip.compress(b"q\n" * 2**20))


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_the_only_list_of_objects_in_a_document_is_the_cases(name):
    rows = [{"q": "1 + 1"}, {"q": "2 + 2"}]
    for document in ({"name": "sums", "keywords": ["a"], "examples": rows}, {"data": {"test": rows}}):
        assert inputs(load(name, json.dumps(document))) == rows
    assert "'train', 'test' could be the cases" in refusal(name, json.dumps({"train": rows, "test": rows}))
    assert "line 4" in refusal(name, '{"examples":\n[\n{"name": "a", "q": 1},\n{"name": "a", "q": 2}]}')


def test_a_path_names_a_value_inside_an_object_and_takes_it_out():
    rows = [{"id": "a", "item": {"question": "1 + 1", "answers": {"text": ["2", "two"]}}}]
    (case,) = ev.load_cases(rows, inputs="item.question", expected="item.answers.text")
    assert (case.inputs, case.expected_output, case.metadata) == ("1 + 1", ["2", "two"], {"id": "a"})
    (case,) = ev.load_cases(rows, expected="item.answers.text", name_col="id")
    assert case.inputs == {"item": {"question": "1 + 1"}}
    with pytest.raises(ev.CaseFileError, match=r"expected='item\.answers'"):
        ev.load_cases(rows)
    with pytest.raises(ev.CaseFileError, match=r"Did you mean 'item\.question'"):
        ev.load_cases(rows, inputs="item.qestion")


def test_a_scoped_name_is_text_unless_its_folder_exists():
    assert inputs(load("a.csv", "package\n@types/node\n", inputs="package")) == ["@types/node"]
    assert "is not a file" in refusal("a.csv", "package\n@types/node.md\n")
    write("types/other", "")
    assert "is not a file" in refusal("a.csv", "package\n@types/node\n")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "a.xlsx", "a.json.gz"])
def test_a_git_lfs_pointer_gets_one_message(name):
    message = refusal(name, f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 48213\n")
    assert "Git LFS pointer" in message
    assert "git lfs pull" in message
    assert "\n" not in message


@pytest.mark.parametrize("layout", ["flat", "list", "struct", "rows"])
def test_a_small_parquet_file_that_unpacks_past_the_limit_is_refused(layout):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 2000, pa.int32()), ["x" * 10**6])
    column = {
        "flat": texts,
        "list": pa.ListArray.from_arrays([0, len(texts)], texts),
        "struct": pa.StructArray.from_arrays([texts], ["text"]),
        "rows": pa.nulls(3_000_000, pa.bool_()),
    }[layout]
    pq.write_table(pa.table({"q": column}), "a.parquet", compression="zstd", store_schema=False)
    with pytest.raises(ev.CaseFileError, match="unpacks to over 1 GB"):
        ev.load_cases("a.parquet")


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "column_encoding": {"q": "DELTA_BYTE_ARRAY"}}])
def test_nested_parquet_columns_load(options):
    rows = [{"q": "a", "x.y": "b", "chat": [{"role": "user", "n": 1}], "tags": [("k", "v")]}]
    table = pa.Table.from_pylist([{k: v for k, v in rows[0].items() if k != "tags"}])
    table = table.append_column("tags", pa.array([rows[0]["tags"]], pa.map_(pa.string(), pa.string())))
    pq.write_table(table, "a.parquet", **options)
    assert inputs(ev.load_cases("a.parquet")) == rows


def test_a_metadata_key_spelled_like_a_column_of_the_result_yields_to_it():
    text = '{"instruction": "Translate.", "input": "Good morning", "output": "Bonjour", "model": "old"}\n'
    cases = load("a.jsonl", text, inputs="instruction")
    row = ev.sweep(lambda text, model: "Salut", cases=cases, model=["new"], confirm=False).df.iloc[0]
    assert list(row[["input", "output", "model"]]) == ["Translate.", "Salut", "new"]
    assert list(row[["metadata_input", "metadata_output", "metadata_model"]]) == ["Good morning", "Bonjour", "old"]


@pytest.mark.parametrize("options", [{}, {"inputs": "q"}])
def test_the_keys_of_a_metadata_object_can_be_slices(options):
    def right(ctx):
        return True

    rows = [{"q": n, "metadata": {"topic": "ab"[n], "level": n, "right": "no"}} for n in range(2)]
    cases, metric = ev.load_cases(rows, **options), ev.Metric("accuracy", "right")
    result = ev.sweep(str, cases=cases, evaluators=[right], metric=metric, slices=["topic", "level"], confirm=False)
    assert result.df[["topic", "right", "metadata_right"]].values.tolist() == [["a", True, "no"], ["b", True, "no"]]


def test_each_text_of_a_list_is_one_input():
    texts = ["Where is my parcel?", "007", "@notes.md"]
    assert [case.inputs for case in ev.load_cases(texts)] == texts
