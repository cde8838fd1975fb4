import datetime as dt
import hashlib
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

import oryxnb as ev
from oryxnb._cases import as_cases
from tests.cases.files import load, write


class Question(BaseModel):
    question: str


class Flags(BaseModel):
    holdout: bool


@dataclass
class Marks:
    holdout: bool


def names(cases):
    return [case.name for case in cases]


@pytest.mark.parametrize(
    ("inputs", "hashed"),
    [
        ("Où", r'"O\u00f9"'),
        ({"b": [1, 2.5, None], "a": True}, '{"a":true,"b":[1,2.5,null]}'),
        (Question(question="hi"), '{"question":"hi"}'),
        ({1: {"y", "x"}, "d": dt.date(2024, 3, 1), "b": b"\xff"}, '{"b":"ff","d":"2024-03-01",1:["x","y"]}'),
        ("\ud800", r'"\ud800"'),
    ],
    ids=range(5),
)
def test_the_text_behind_a_generated_name_never_changes(inputs, hashed):
    assert names(as_cases([Case(inputs=inputs)])) == ["case-" + hashlib.sha256(hashed.encode()).hexdigest()[:10]]


def test_generated_names_count_occurrences_and_survive_an_inserted_row():
    before = names(load("a.csv", "question\nhi\nhi\n"))
    assert before == ["case-b94e79e3f4", "case-b94e79e3f4-2"]
    assert names(load("a.csv", "question\nnew\nhi\nhi\n"))[1:] == before


def test_a_generated_name_gives_way_to_a_given_one():
    cases = as_cases([Case(inputs={"question": "hi"}), Case(name="case-b94e79e3f4", inputs=1)])
    assert names(cases) == ["case-b94e79e3f4-2", "case-b94e79e3f4"]


def test_the_users_cases_keep_their_evaluators_and_are_not_changed():
    mine = Case(inputs="hi", evaluators=[EqualsExpected()])
    (case,) = as_cases(iter([mine]))
    assert mine.name is None
    assert case.name.startswith("case-")
    assert case.evaluators == [EqualsExpected()]


@pytest.mark.parametrize("kind", [dict, Flags, Marks])
def test_holdout_cases_are_withheld_until_they_are_asked_for(kind):
    given = [Case(name=name, inputs=1, metadata=kind(holdout=name == "b")) for name in "ab"]
    cases = as_cases(as_cases(given))
    assert (names(cases), names(cases.excluded)) == (["a"], ["b"])
    assert names(as_cases(cases.excluded)) == ["b"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "no cases"),
        ([{"q": 1, "holdout": True}], "All 1 are marked holdout"),
        ([Case(name="a", inputs=1), Case(name="a", inputs=2)], "item 2: the name 'a' is also used at item 1"),
        ([Case(inputs=1), {"q": 1}], "item 2: .* is not a Case"),
        ([Case(inputs=object())], "Give the case a name"),
    ],
)
def test_cases_that_a_sweep_cannot_run_are_refused(source, message):
    with pytest.raises(ev.CaseFileError, match=message):
        as_cases(source)


def test_a_loaded_list_is_checked_again_and_keeps_its_file():
    cases = load("a.csv", "name,q\na,1\n")
    write("a.csv", "name,q\na,2\n")
    assert as_cases(cases).stale() == "a.csv"
    cases.append(cases[0])
    with pytest.raises(ev.CaseFileError, match="also used"):
        as_cases(cases)


def test_loaded_cases_work_in_a_plain_dataset():
    dataset = Dataset(name="d", cases=load("a.csv", "q,expected\na,A\n", inputs="q"), evaluators=[EqualsExpected()])
    assert dataset.evaluate_sync(lambda q: q.upper(), progress=False).averages().assertions == 1


def test_the_preview_is_short_and_says_which_column_went_where():
    rows = "".join(f"c{n},{'long ' * 500},a,en,{n % 2},{int(n < 10)}\n" for n in range(100))
    cases = load("a.csv", f"name,q,expected,lang,synthetic,holdout\n{rows}", inputs="q")
    lines = repr(cases).splitlines()
    assert lines[0] == "90 cases from a.csv; 45 synthetic; 10 more held out in .excluded"
    assert lines[1] == "  name: name; inputs: q; expected: expected; metadata: lang, synthetic, holdout"
    assert lines[-1] == "  and 85 more"
    assert len(cases._repr_html_()) < 5000


def test_the_preview_shows_markup_and_control_characters_as_text():
    cases = load("<u>.csv", "name,<i>\n<s>,<script>\x1b[31m\n")
    html = cases._repr_html_()
    assert not any(tag in html for tag in ("<u>", "<i>", "<s>", "<script>"))
    assert "&lt;script&gt;\\x1b[31m" in html
    assert "\x1b" not in repr(cases)


def test_the_preview_keeps_the_joiners_in_emoji_and_persian():
    texts = ["👩\u200d💻 at work", "می\u200cخواهم"]
    cases = ev.load_cases([{"question": text} for text in texts], inputs="question")
    assert all(text in repr(cases) and text in cases._repr_html_() for text in texts)
