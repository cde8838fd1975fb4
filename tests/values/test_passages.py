"""Retrieved passages are drawn as numbered cards, in every view of a case."""

import pytest
from langchain_core.documents import Document
from playwright.sync_api import expect
from pydantic_evals import Case

import oryxnb as ev
from tests.support.browser import offline_page
from tests.support.sweeps import HOSTILE
from tests.support.views import page, press, text
from tests.values.test_drawing import shown, texts

HEAD = ".oryx-passage-head"
A = "Refunds reach the card that paid for the order within five working days."
B = "Parcels to islands go by boat, which leaves the harbour twice in a week."
C = "A gift voucher never expires, and nobody can exchange it for any cash."


def doc(text, source, **metadata):
    return Document(text, metadata={"source": source, **metadata})


def search(question, order):
    docs = {"a": doc(A, "refunds.md"), "b": doc(B, "parcels.md"), "c": doc(C, "gifts.md")}
    return {"answer": "Five days.", "docs": [docs[key] for key in order]}


def sweep():
    return ev.Sweep(
        search,
        cases=[Case(name="c", inputs="When?", expected_output="refunds.md")],
        evaluators=[ev.scorers.retrieval("docs.*.metadata.source", k=2)],
        metric="mrr",
        baseline="ba",
        order=["ba", "ac"],
    )


@pytest.mark.parametrize(
    ("value", "head"),
    [
        ([A], "#1"),
        ([doc("Short.", "a.md")], "#1 a.md"),
        ([(doc("Short.", "a.md"), 0.3)], "#1 a.md"),
        (("An answer.", [doc("Short.", "a.md")]), "#1 a.md"),
        ({"result": {"hits": [{"id": 7, "text": A}]}}, "#1 7"),
        ([{"node": {"text": "Short.", "metadata": {"file_name": "a.pdf"}}, "score": 1}], "#1 a.pdf"),
        ({"ids": [["a"]], "documents": [[A]]}, "#1"),
    ],
)
def test_passages_are_recognised(value, head):
    assert texts(shown(value), HEAD) == [head]


@pytest.mark.parametrize(
    "value",
    [
        ["billing", "late delivery"],
        [],
        [{"text": "Paris", "label": "place"}],
        [{"type": "text", "text": A}],
        [{"role": "user", "content": A}],
        [f"http://example.invalid/{'a' * 80}"],
        [A, 1],
    ],
)
def test_labels_and_other_lists_are_not_passages(value):
    assert texts(shown(value), ".oryx-passages") == []


def test_nothing_beside_a_passage_is_lost_and_all_of_it_stays_text():
    widget = shown(("An answer.", {"docs": [doc(HOSTILE, HOSTILE, page=3, note=HOSTILE)], "hops": 2}))
    assert texts(widget, ".oryx-field") == ["[0] An answer.", "[1].hops 2"]
    assert "metadata.page 3" in text(widget)
    assert text(widget).count("<script>") == 3
    assert not page(widget).select("script, img, think")


def test_a_passage_is_compared_with_itself_wherever_it_ranks():
    before = [doc(A, "a", score=1), doc(B, "b"), doc(C, "c")]
    widget = shown(before, [doc(B.replace("twice", "once"), "b"), doc(A, "a", score=2), doc("New.", "d")], [])
    assert texts(widget, HEAD) == [
        *["#1 a not in every arm", "#2 b not in every arm, changed", "#3 c dropped"],
        *["#1 b changed, was #2", "#2 a was #1", "#3 d added"],
    ]
    assert (texts(widget, "del"), texts(widget, "ins")) == (["twice"], ["once"])
    assert "metadata.score 2 changed" in text(widget)
    assert texts(widget, ".oryx-passages > .oryx-hint") == ["no passages"]
    assert "lacks the baseline's #1, #2, #3" in text(widget)


def test_long_passages_and_long_lists_fold():
    widget = shown([doc(A * 30, n, vector=list(range(50))) for n in range(30)])
    assert texts(widget, ".oryx-passages > details > summary") == ["15 more"]
    for folded in ("10 passages are", "660 characters are", "42 values are"):
        assert f"{folded} folded" in text(widget)
    press(widget, "Show all")
    assert len(texts(widget, HEAD)) == 30
    assert "folded" not in text(widget)


def test_a_relevant_passage_is_drawn_however_low_it_ranks():
    docs, cases = [doc(A, n) for n in range(30)], [Case(inputs=1, expected_output=27)]
    result = ev.Sweep(lambda _: docs, cases=cases, evaluators=[ev.scorers.retrieval("*.metadata.source")]).run(
        confirm=False
    )
    widget = ev.widget(result.side_by_side(all=True))
    assert texts(widget, f".oryx-passage-relevant {HEAD}") == ["#28 27 ✓ relevant"]
    assert "16 more, 1 relevant" in text(widget)


def test_every_view_marks_the_relevant_passages():
    result = sweep().run(confirm=False)
    result.save("saved.parquet")
    heads = [
        "#1 parcels.md dropped",
        "#2 refunds.md ✓ relevant",
        "#1 refunds.md ✓ relevant was #2",
        "#2 gifts.md added",
    ]
    for each in (result, ev.EvalResult.load("saved.parquet"), ev.EvalResult(result.df, metric="mrr", baseline="ba")):
        assert texts(ev.widget(each.side_by_side()), HEAD) == heads
    annotator = ev.widget(result.annotate("preferred", annotator="test"))
    assert texts(annotator, ".oryx-passage-relevant .oryx-source") == ["refunds.md"] * 2
    assert texts(annotator, f"{HEAD} i") == []


def test_a_checked_call_marks_them_too():
    assert sweep().check()._repr_html_().count("✓ relevant") == 1


APP = f"""
import oryxnb as ev
TEXTS = {[A, B, C]!r}
def search(question, size):
    order = range(7) if size == 1 else [2, 0, 8, 3]
    docs = [
        dict(text=" ".join([TEXTS[n % 3]] * (size + 4 * (n == 0))), metadata=dict(source=f"page-{{n}}.md", line=n))
        for n in order
    ]
    return dict(answer="Within five days.", docs=docs)
cases = ev.load_cases([dict(question="When is my refund?", expected=["page-2.md", "page-6.md"])], inputs="question")
scorer = ev.scorers.retrieval("docs.*.metadata.source", k=5)
result = ev.sweep(search, cases=cases, evaluators=[scorer], metric="mrr", baseline=1, size=[1, 2], confirm=False)
result.report("report.html", outputs=True)
result.side_by_side()
"""


@pytest.mark.browser
def test_folded_passages_open_in_jupyterlab_in_the_saved_notebook_and_in_a_report(lab, browser):
    def unfold(view):
        passage = view.locator(".oryx-passage-text").first
        assert passage.evaluate("e => e.scrollHeight > e.clientHeight")
        view.get_by_text("Whole passage").first.click()
        assert passage.evaluate("e => e.scrollHeight <= e.clientHeight + 1")
        last = view.locator(".oryx-passage-relevant", has_text="page-6.md")
        expect(last).to_be_hidden()
        view.get_by_text("2 more, 1 relevant").click()
        expect(last).to_be_visible()

    with lab([APP]) as notebook:
        view = notebook.run(0)
        expect(view).to_contain_text("relevant")
        notebook.screenshot("passages", view, narrow=620)
        unfold(view)
        notebook.saved_html(0, "page-6.md")
        notebook.shut_down()
        notebook.reopen()
        unfold(notebook.area(0))
        with offline_page(browser) as (report, _):
            report.goto((notebook.folder / "report.html").as_uri())
            unfold(report.locator(".oryx-case"))
