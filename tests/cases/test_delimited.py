import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import oryxnb as ev
from tests.cases.files import inputs, load, refusal, write
from tests.support.data import shared

BODY = 'Where is it?,shipping,gold\n"Hi, you",other,basic\n'
SAVED_OTHERWISE = {
    "bom": lambda t: "\ufeff" + t,
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "doubled cr": lambda t: t.replace("\n", "\r\r\n"),
    "no final newline": str.rstrip,
    "semicolons": lambda t: t.replace(",", ";").replace("Hi;", "Hi,"),
    "tabs": lambda t: t.replace(",", "\t").replace("Hi\t", "Hi,"),
    "pipes": lambda t: t.replace(",", "|").replace("Hi|", "Hi,"),
    "sep line": lambda t: "sep=;\n" + t.replace(",", ";").replace("Hi;", "Hi,"),
    "spaces after commas": lambda t: t.replace(",", ", ").replace("Hi,  ", "Hi, "),
    "header case and spaces": lambda t: t.replace("question", " Question ").replace("user_tier", "User Tier"),
    "padded title": lambda t: "March export,,\n" + t,
    "padded title of two cells": lambda t: "Exported by,support,\n" + t,
    "title and empty row": lambda t: "March export\n\n" + t,
    "title with commas": lambda t: "Support cases, March, final\n\n" + t,
    "several titles": lambda t: "Support,,\n,,\nMarch,,\n,,\n" + t,
    "comments": lambda t: "# Exported in March\n# by support\n" + t,
    "empty rows": lambda t: "\n" + t.replace("\n", "\n\n,,\n  \n"),
    "empty columns": lambda t: "".join(f",{line},,\n" for line in t.splitlines()),
    "trailing separators on rows": lambda t: t.replace("gold", "gold,").replace("basic", "basic,"),
    "row numbers": lambda t: "".join(f"{n},{line}\n" for n, line in zip(["", 0, 1], t.splitlines(), strict=True)),
    "repeated header": lambda t: t + t.splitlines()[0],
}


@pytest.mark.parametrize("answer", ["expected", "topic"])
@pytest.mark.parametrize("change", SAVED_OTHERWISE)
def test_a_file_as_people_save_it_gives_the_same_cases(change, answer):
    clean = f"question,{answer},user_tier\n{BODY}"
    cases = load("clean.csv", clean)
    assert [case.inputs["question"] for case in cases] == ["Where is it?", "Hi, you"]
    assert load("other.csv", SAVED_OTHERWISE[change](clean)) == cases


@pytest.mark.parametrize(
    ("file", "questions", "expected"),
    [
        ("bom.csv", ["hi"], ["yo"]),
        ("leading-zeros.csv", ["zip code", "agent number"], ["02134", "007"]),
        ("json-quoted.csv", ["x"], ['{"a":1,"b":2}']),
        ("semicolons-title.csv", ["Où est ma facture ?", "Price is 1,50 - why?"], ["billing"] * 2),
        ("handles.csv", ["@acme my order is late", "@jo.doe", "@notes/a.md"], ["shipping", "other", "other"]),
        ("norway.yaml", ["country code of Norway", "opening time"], ["NO", "10:30"]),
    ],
)
def test_files_that_other_tools_misread(file, questions, expected):
    cases = ev.load_cases(shared(f"inputs/{file}"))
    assert inputs(cases) == [{"question": question} for question in questions]
    assert [case.expected_output for case in cases] == expected


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("json-unquoted.csv", "line 2: .*double quotes"),
        ("stray-comma.csv", "line 2: .*double quotes"),
        ("duplicate-names.csv", "line 3: .*line 2"),
    ],
)
def test_files_that_other_tools_should_refuse(file, message):
    with pytest.raises(ev.CaseFileError, match=f"{file}, {message}"):
        ev.load_cases(shared(f"inputs/{file}"))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("question\nHello, who are you\n", 2),
        ("question\n\nHello, who are you\n", 3),
        ("name,question,\nc1,Hello, who are you\n", 2),
        ("name,question,expected\nc1,hi,a\nc2,Hello, who are you,\n", 3),
        ("name,question,expected\nc1,Hello\nthere,billing\n", 2),
        ('name,question\nc1,"two\nlines"\nc2,"never closed\nc3,hi\n', 4),
    ],
)
def test_a_prompt_is_never_cut_short(text, line):
    message = refusal("cases.csv", text)
    assert f"cases.csv, line {line}" in message
    assert "double quotes" in message


def test_several_faults_are_listed_at_once_and_the_rest_are_counted():
    message = refusal("cases.csv", "name,question\n" + "a,b,c\n" * 25)
    assert message.startswith("25 problems:")
    assert "line 11:" in message
    assert message.endswith("and 15 more")


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\0@"), min_size=1), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_round_trip(texts, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([("name", "question"), *enumerate(texts)])
    assert inputs(load("cases.csv", out.getvalue(), inputs="question")) == texts


def test_long_cells_load_and_the_csv_modules_limit_is_left_alone():
    limit = csv.field_size_limit()
    assert inputs(load("cases.csv", f'q\n"{"x" * 2_000_000}\r\ny"\n', inputs="q")) == ["x" * 2_000_000 + "\ny"]
    assert csv.field_size_limit() == limit


def test_one_column_keeps_other_separators_as_text():
    assert inputs(load("cases.csv", "question\na;b\nc|d\n", inputs="question")) == ["a;b", "c|d"]
    assert inputs(load("cases.tsv", "question\na, b\nc, d\n", inputs="question")) == ["a, b", "c, d"]


def test_a_line_that_could_be_a_title_or_the_header_is_not_guessed_at():
    text = "My cases\n\nUser question\nhello\n"
    assert "inputs=" in refusal("cases.csv", text)
    assert inputs(load("cases.csv", text, inputs="user question")) == ["hello"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_naming(encoding):
    data = "question\nOù ?\n".encode(encoding)
    assert "encoding=" in refusal("cases.csv", data)
    assert inputs(load("cases.csv", data, encoding=encoding)) == [{"question": "Où ?"}]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.csv", "", {}, "no cases"),
        ("a.csv", "name,question\n", {}, "no cases"),
        ("a.csv", "q,Q\na,b\n", {}, "columns 1 and 2 are both called 'q'"),
        ("a.csv", "```csv\nq\na\n```", {}, "code fence"),
        ("a.csv", "q\na\n", {"encoding": "utf-9"}, "encoding='utf-9'"),
        ("a.docx", "q\na\n", {}, ".parquet"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, text, options, message):
    assert message in refusal(name, text, **options)


def test_a_missing_file_suggests_its_neighbour():
    write("tickets.csv", "q\na\n")
    with pytest.raises(ev.CaseFileError, match=r"Did you mean 'tickets\.csv'"):
        ev.load_cases("tikets.csv")


def test_a_file_over_the_size_limit_is_refused_unread():
    with write("big.csv", "").open("r+b") as file:
        file.truncate(300 * 2**20)
    with pytest.raises(ev.CaseFileError, match="limit of 256 MB"):
        ev.load_cases("big.csv")
