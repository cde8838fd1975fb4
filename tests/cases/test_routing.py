from typing import Literal

import pytest
from pydantic import BaseModel, Field

import oryxnb as ev
from tests.cases.files import inputs, load, refusal


class Ticket(BaseModel):
    text: str = Field(alias="body")
    zip: str = "none"
    count: int = 1
    tags: list[str] = []
    stars: Literal[1, 2] = 1


class Route(BaseModel):
    queue: str
    escalate: bool = False


def test_by_default_every_other_column_is_an_input():
    (case,) = load("a.csv", "Name,q,userId,Expected Output,Synthetic,expect_refusal\nc1,hi,7,yo,1,0\n")
    assert (case.name, case.inputs, case.expected_output) == ("c1", {"q": "hi", "userId": "7"}, "yo")
    assert case.metadata == {"synthetic": True, "expect_refusal": False}


def test_named_inputs_keep_the_callers_spelling_and_the_rest_is_metadata():
    (case,) = load(
        "a.csv",
        "id,QUESTION,answer,lang\n7,hi,yo,en\n",
        inputs=["Question"],
        expected="answer",
        name_col="id",
    )
    assert (case.name, case.inputs, case.expected_output) == ("7", {"Question": "hi"}, "yo")
    assert case.metadata == {"lang": "en"}


def test_only_an_empty_cell_is_missing():
    cases = load("a.csv", "q,expected\na,NA\nb,null\nc, \nd,\n")
    assert [case.expected_output for case in cases] == ["NA", "null", " ", None]
    assert cases[0].metadata is None


def test_a_case_with_no_input_is_refused():
    assert "line 3, column 'q': this case has no input" in refusal("a.csv", "q,expected\na,b\n,c\n")


def test_a_new_key_in_one_record_leaves_the_other_inputs_as_they_were():
    assert inputs(ev.load_cases([{"q": "a"}, {"q": "", "context": "b"}])) == [
        {"q": "a"},
        {"q": "", "context": "b"},
    ]


def test_a_metadata_column_becomes_boolean_as_a_whole_or_not_at_all():
    text = "q,urgent,lang,count,expect_ok,expect_n\nyes,Yes,no,1,1,1\nb,FALSE,en,0,0,2\nc,,de,1,,0\n"
    cases = load("a.csv", text, inputs="q")
    assert cases[0].inputs == "yes"
    assert cases[0].metadata == {
        "urgent": True,
        "lang": "no",
        "count": "1",
        "expect_ok": True,
        "expect_n": "1",
    }
    assert [case.metadata["urgent"] for case in cases] == [True, False, None]


def test_a_holdout_cell_that_is_neither_true_nor_false_is_refused():
    assert "line 2, column 'holdout': 'x' must be true" in refusal("a.csv", "q,holdout\na,x\n")


def test_a_model_declares_types_and_fills_empty_cells():
    text = 'Body,zip,count,tags,stars,lang\nhi,02134,3,"[""a""]",2,en\nyo,,,,,de\n'
    cases = load("a.csv", text, inputs=Ticket)
    assert inputs(cases) == [Ticket(body="hi", zip="02134", count=3, tags=["a"], stars=2), Ticket(body="yo")]
    assert cases[0].metadata == {"lang": "en"}


def test_a_number_fills_a_text_field_and_empty_text_takes_a_numbers_default():
    assert inputs(ev.load_cases([{"body": 1.5, "zip": 90210, "count": ""}], inputs=Ticket)) == [
        Ticket(body="1.5", zip="90210")
    ]


def test_cells_that_do_not_fit_a_model_are_listed_by_line_and_column():
    message = refusal("a.csv", 'body,count,tags\nhi,true,"[""a""]"\n,2,a\n', inputs=Ticket)
    assert message.startswith("3 problems")
    assert "line 2, column 'count': 'true' does not fit Ticket.count" in message
    assert "line 3, column 'body'" in message
    assert "line 3, column 'tags'" in message


@pytest.mark.parametrize(
    "text",
    [
        "q,expected.queue,expected.escalate\nhi,billing,yes\n",
        "q,queue,escalate\nhi,billing,true\n",
        'q,expected\nhi,"{""queue"": ""billing"", ""escalate"": true}"\n',
    ],
)
def test_an_expected_model_is_read_from_its_columns_or_from_json(text):
    (case,) = load("a.csv", text, expected=Route)
    assert (case.inputs, case.expected_output) == ({"q": "hi"}, Route(queue="billing", escalate=True))


def test_dotted_expected_columns_make_a_dict():
    cases = load("a.csv", "q,Expected.Queue,expected.team\na,billing,\nb,,\n")
    assert [case.expected_output for case in cases] == [{"queue": "billing", "team": None}, None]


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("q,expcted", {}, "Did you mean 'expected' for the column 'expcted'"),
        ("q,expcted.queue", {}, "Did you mean 'expected.queue'"),
        ("q,holdut", {}, "Did you mean 'holdout'"),
        ("q,nmae", {}, "Did you mean 'name'"),
        ("question,b", {"inputs": "qestion"}, "Did you mean 'question'"),
        ("q,b", {"name_col": "id"}, "name_col= needs a column 'id'"),
        ("q,b", {"expected": "answer"}, "expected= needs a column 'answer'"),
        ("q,b", {"inputs": Ticket}, "Ticket needs a column 'text'"),
        ("expected.queue,expected.escalat", {"expected": Route}, "Did you mean 'escalate'"),
        ("expected,expected_output", {}, "could both be the expected value"),
        ("name,expected", {}, "no column is left for the inputs"),
    ],
)
def test_a_column_that_is_missing_or_misspelt_is_pointed_out(header, options, message):
    assert message in refusal("a.csv", f"{header}\n1,0\n", **options)


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("q,expcted", {"inputs": "q"}, "Did you mean 'expected'"),
        ("body,cuont", {"inputs": Ticket}, "Did you mean 'count'"),
    ],
)
def test_a_doubtful_column_loads_with_a_warning(header, options, message):
    with pytest.warns(UserWarning, match=message):
        assert message in repr(load("a.csv", f"{header}\na,b\n", **options))


@pytest.mark.filterwarnings("error::UserWarning")
def test_ordinary_words_are_not_near_misses():
    assert list(load("a.csv", "game,names,unexpected,exported\na,b,c,d\n")[0].inputs) == [
        "game",
        "names",
        "unexpected",
        "exported",
    ]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ({"q": "a"}, {}),
        (3, {}),
        ([{"q": 1}], {"inputs": []}),
        ([{"q": 1}], {"expected": ["q"]}),
        ([{"q": 1}], {"sheet": 0}),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused(source, options):
    with pytest.raises(ev.ArgumentError):
        ev.load_cases(source, **options)


@pytest.mark.parametrize(
    ("first", "last", "said"), [(",,,,$\n", "", "line 2 .* units"), ("", "Total,,,,9\n", "line 4 .* a total")]
)
def test_a_row_of_units_or_totals_gets_a_warning(first, last, said):
    with pytest.warns(UserWarning, match=said):
        load("a.csv", f"name,ticket,language,expected,amount\n{first}a,Hi,en,x,4\nb,Hei,nb,y,5\n{last}")
