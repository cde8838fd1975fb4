"""Reports that hold the outputs, opened from disk in real Chromium."""

import random
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai import OpenAI
from playwright.sync_api import expect
from pydantic_evals import Case

import oryxnb as ev
from tests.review.test_selections import results
from tests.support import views
from tests.support.provider import KEY
from tests.support.sweeps import ACCURACY, HOSTILE, frame


@pytest.fixture
def visit(browser):
    """Opens a file, and fails if it asks for anything else or its script raises."""
    page, trouble = browser.new_page(viewport={"width": 1300, "height": 900}), []
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("console", lambda message: trouble.append(message.text))
    page.route(re.compile("^(?!file:)"), lambda route: (trouble.append(route.request.url), route.abort()))

    def open_file(path):
        page.goto(path.resolve().as_uri())
        return page

    yield open_file
    page.close()
    assert trouble == []


def names(page):
    return page.locator(".oryx-entry .oryx-name")


def chip(page, name):
    return page.get_by_role("button", name=re.compile(f"^{name} [0-9,]+$"))


def regressed():
    df = frame(prod=[[True, True]] * 28 + [[False, False]] * 2, v2=[[True, False]] * 22 + [[True, True]] * 8)
    said = df["correct"].map({True: "**right** answer", False: "**wrong** answer"})
    df = df.assign(input="private " + df["case_name"], output=said + " to " + df["case_name"], correct_reason=HOSTILE)
    topic = df["case_name"].str.len().map({2: "short", 3: "long"})
    return ev.EvalResult(df.assign(topic=topic), metric=ACCURACY, baseline="prod", slices=["topic"])


def test_outputs_and_tags_are_left_out_unless_asked_for():
    result = regressed()
    result.side_by_side().tag("c1", "secret tag")
    text = result.report("plain.html").read_text()
    assert [word for word in ("private", "answer to", "secret tag", "<script", "<button") if word in text] == []
    with pytest.raises(ev.SetupError, match=r"needs a \.html file"):
        result.report("report.md", outputs=True)
    assert result.report(outputs=True).suffix == ".html"


@pytest.mark.browser
def test_a_report_has_a_working_viewer(visit):
    result = regressed()
    result.side_by_side().tag("c12", HOSTILE[:30])
    page = visit(result.report("report.html", outputs=True))
    expect(page.locator("svg.marks").first).to_be_visible()
    viewer = result.side_by_side()
    for name in ("regressions", "improvements", "failures", "errors", "all", "disagreements"):
        chip(page, name.capitalize()).click()
        expect(chip(page, name.capitalize()).locator("b")).to_have_text(str(len(viewer.select(name).cases)))
        expect(names(page)).to_have_text(viewer.cases[:20])

    page.get_by_role("button", name="Next page").click()
    page.keyboard.press("j")
    expect(page.locator(".oryx-case .oryx-title")).to_have_text(viewer.cases[21])
    expect(page.locator("ins:visible")).to_have_text("wrong")
    page.get_by_role("group", name="Repeats of v2").get_by_role("button", name="Repeat 1").click()
    expect(page.locator("ins:visible")).to_have_count(0)
    page.get_by_label("Rendered").check()
    expect(page.locator(".oryx-output strong:visible")).to_have_text(["right", "right"])

    page.get_by_label("Tagged").select_option(index=1)
    expect(names(page)).to_have_text(["c12"])
    expect(page.locator(".oryx-tag:visible")).to_have_text(HOSTILE[:30].strip())
    page.get_by_label("Tagged").select_option(label="all")
    page.get_by_label("Slice").select_option(label="topic = short")
    expect(names(page)).to_have_count(10)
    page.get_by_role("searchbox").fill("WRONG** answer to c7")
    expect(names(page)).to_have_text(["c7"])
    page.get_by_role("searchbox").fill("<b>x</b>|y")
    expect(names(page)).to_have_count(10)

    page.locator(".oryx-note", has_text="v2 regresses against prod on accuracy").get_by_role("button").click()
    expect(page.locator(".oryx-range")).to_have_text("1 to 20 of 22")
    expect(page.locator(".oryx-case")).to_be_in_viewport()
    page.get_by_role("button", name="2 of 30 wrong", exact=True).click()
    expect(names(page)).to_have_text(["c28", "c29"])
    expect(page.locator(".oryx-arm-head:visible b")).to_have_text(["prod"])
    expect(page.locator("img, think, a")).to_have_count(0)
    assert page.evaluate("window.ran") is None


@pytest.mark.browser
def test_a_page_has_transcripts_and_notes_and_only_the_cases_in_scope(visit, provider):
    client = OpenAI(base_url=provider.url, api_key=KEY)

    def ask(question):
        messages = [{"role": "system", "content": "Mind the gap."}, {"role": "user", "content": question}]
        return client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content[-5:]

    cases = [Case(name=name, inputs=f"{name}?") for name in ("kept", "private")]
    result = ev.sweep(ask, cases=cases, metric=ev.Metric("helpful", "helpful_human"), confirm=False)
    annotator = result.annotate(annotator="a script")
    for _ in cases:
        annotator.label(False, "too curt")
    page = visit(result.side_by_side().select(cases=["kept"]).save("outputs.html"))
    expect(chip(page, "All")).to_have_text("All 1")
    expect(page.locator(".oryx-case")).to_contain_text("too curt")
    page.get_by_role("searchbox").fill("mind the gap")
    expect(names(page)).to_have_count(0)
    page.get_by_label("Also in transcripts").check()
    page.get_by_text("Transcript, 1 step").click()
    expect(page.locator(".oryx-turn:visible").first).to_contain_text("Mind the gap.")


@pytest.mark.browser
def test_past_its_size_a_page_keeps_what_matters_most_and_says_what_it_left_out(visit):
    df, draws = frame(prod=[True] * 40, v2=[True] * 37 + [False] * 3), random.Random(0)
    df["output"] = [draws.randbytes(125_000).hex() for _ in range(len(df))]
    ev.EvalResult(df, metric=ACCURACY, baseline="prod").side_by_side("outputs.html")
    assert 8e6 < Path("outputs.html").stat().st_size < 10e6
    page = visit(Path("outputs.html"))
    expect(names(page)).to_have_text(["c37", "c38", "c39"])
    kept = int(chip(page, "All").locator("b").inner_text())
    expect(page.locator("#viewer")).to_contain_text(f"holds {kept} of 40 cases")
    expect(page.locator("#viewer")).to_contain_text(f"It leaves out {40 - kept}")


# What a viewer lists: each filter's count, the cases, and the arms and repeats of the open one.
LISTED = """() => {
  const all = selector => [...document.querySelectorAll(selector)].filter(node => node.checkVisibility());
  return [
    all('[data-action^="filter:"]').map(chip => chip.textContent),
    all(".oryx-entry").map(row => row.querySelector(".oryx-name").title + row.querySelector(".oryx-kind").textContent),
    all(".oryx-call").map(call => call.dataset.row).sort(),
  ];
}"""


def listed(widget):
    soup = views.page(widget)
    return [
        [chip.text for chip in soup.select('[data-action^="filter:"]')],
        [
            entry.select_one(".oryx-name")["title"] + entry.select_one(".oryx-kind").text
            for entry in soup.select(".oryx-entry")
        ],
        sorted(call["data-row"] for call in soup.select(".oryx-call")),
    ]


@pytest.mark.browser
def test_the_report_lists_what_the_notebook_lists(visit, monkeypatch):
    for module in ("_ui.root", "_review.report"):
        monkeypatch.setattr(f"oryxnb.{module}.chart_html", lambda picture, width: "")
    searches = st.sampled_from(
        ["", "", "fail", "pass", "repeat", "input", "correct", "BOOM", "c1", "STRASSE", " crash "]
    )

    @settings(max_examples=12)
    @given(results(), st.data())
    def check(result, data):
        shutil.rmtree("labels", ignore_errors=True)
        for case in data.draw(st.sets(st.sampled_from(["c0", "c1", "c2", "c3"]))):
            result.side_by_side().tag(case, "Straße", data.draw(st.sampled_from(result.arms)))
        page, widget = visit(result.report("report.html", outputs=True)), ev.widget(result)
        for tab in ("Verdict", "Failures", "Slices"):
            views.press(widget, f"^{tab}$")
            selector = ":is([data-action^=finding], [data-action^=lead])"
            links = views.page(widget).select(f".oryx-tab-body {selector}")
            for at in data.draw(st.lists(st.integers(0, len(links) - 1), max_size=3)) if links else ():
                views.press(widget, f"^{tab}$")
                link = views.page(widget).select(f".oryx-tab-body {selector}")[at]
                widget.act(link.find_parent(attrs={"data-pane": True})["data-pane"], link["data-action"])
                twin = (
                    f"[title='{link['title']}']" if link.has_attr("title") else f"[data-action='{link['data-action']}']"
                )
                page.locator(f"button{twin}").first.dispatch_event("click")
                assert page.evaluate(LISTED) == listed(widget), link

                name = data.draw(st.sampled_from(listed(widget)[0])).split()[0]
                views.press(widget, rf"^{name} \d")
                chip(page, name).click()
                views.enter(widget, "Search", search := data.draw(searches))
                page.get_by_role("searchbox").fill(search)
                for label in ("Tagged", "Slice"):
                    options = views.page(widget).select(f"select[aria-label={label}] option")
                    if options and page.get_by_label(label, exact=True).count():
                        option = data.draw(st.sampled_from(options))
                        views.enter(widget, label, option.text)
                        page.get_by_label(label, exact=True).select_option(option["value"])
                assert page.evaluate(LISTED) == listed(widget), (link, name, search)

    check()
