"""Set ORYXNB_UPDATE_SNAPSHOTS=1 to write the snapshots anew."""

import csv
import os
import re
from pathlib import Path

import altair
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import oryxnb as ev
from tests.support.sweeps import ACCURACY, HOSTILE, frame, passes

SNAPSHOTS = Path(__file__).parent / "snapshots"


def troubled():
    df = frame(prod=passes(30, 60), v2=passes(52, 60)[::-1], eager=passes(33, 60))
    df = df.assign(
        language=(["de"] * 8 + ["en"] * 52) * 3,
        alarm=[False] * 120 + passes(9, 60),
        error=[None] * 118 + ["TimeoutError: no answer"] * 2 + [None] * 60,
        cost=[0.001] * 60 + [0.002] * 120,
        output="reply",
    )
    alarms = ev.Metric("false alarms", "alarm", higher_is_better=False, budget=0.05)
    return ev.EvalResult(df, metric=ACCURACY, guardrail=alarms, slices=["language"], baseline="prod", name="triage")


def close():
    df = frame(a=[[True, False]] * 3 + [[True, True]] * 9, b=[[False, False]] * 2 + [[True, True]] * 10)
    return ev.EvalResult(
        df.assign(input="Hello?", output=df["correct"].map({True: "Hi.", False: "Go away."})), metric=ACCURACY
    )


RENDERINGS = {
    "troubled.txt": lambda: str(troubled().verdict()),
    "troubled.md": lambda: troubled().verdict().to_markdown(),
    "close.txt": lambda: str(close().verdict()),
    "close.md": lambda: close().verdict().to_markdown(),
    "side_by_side.md": lambda: str(close().side_by_side().select(cases=["c0"])),
}


@pytest.mark.parametrize("name", RENDERINGS)
def test_the_wording_is_as_in_its_snapshot(name):
    text = RENDERINGS[name]()
    if os.environ.get("ORYXNB_UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / name).write_text(text, "utf-8")
    assert text == (SNAPSHOTS / name).read_text("utf-8")


def test_a_report_has_its_chart_beside_it_and_never_overwrites():
    result = troubled()
    first, second = result.report(), result.report()
    assert (first.parent, first.name[10:], second.name[10:]) == (Path.cwd() / "results", "-triage.md", "-triage-2.md")
    assert f"]({first.stem}.svg)" in first.read_text()
    assert "budget 5%" in first.with_suffix(".svg").read_text()
    for told in ("| arm v2 | 60 calls", "| versions | oryxnb ", "| git commit |", "accuracy by language"):
        assert told in first.read_text()


def test_the_chart_is_altair_and_shows_with_no_network():
    chart = troubled().chart()
    titles = [panel["title"] for panel in chart.to_dict()["vconcat"]]
    assert isinstance(chart, altair.TopLevelMixin)
    assert titles == [
        "accuracy",
        "accuracy: difference from prod",
        "false alarms (lower is better)",
        "accuracy against cost",
    ]
    assert 'aria-label="accuracy: prod 50.0%' in chart._repr_mimebundle_()["text/html"]
    assert "<script" not in chart._repr_mimebundle_()["text/html"]


def hostile():
    df = frame(**{HOSTILE: [True, True, None], "# `b`": [False, True, True]})
    df = df.assign(
        output=HOSTILE, input=HOSTILE, topic=HOSTILE, correct_reason=HOSTILE, error=[None, None, HOSTILE] + [None] * 3
    )
    df["case_name"] += HOSTILE
    return ev.EvalResult(df, metric=ev.Metric(HOSTILE, "correct"), slices=["topic"], name=f"../{HOSTILE}")


def test_hostile_text_stays_text_in_markdown():
    result, parser = hostile(), MarkdownIt("commonmark").enable(["table", "strikethrough"])
    report = result.report()
    assert report.parent == Path.cwd() / "results"
    for text, images in ((report.read_text(), 1), (str(result.side_by_side()), 0)):
        blocks = parser.parse(text)
        inline = [child for block in blocks for child in block.children or ()]
        assert {token.content for token in inline if token.type == "html_inline"} == {"<br>"}
        assert [token.type for token in inline].count("image") == images
        assert not {"html_block", "link_open"} & {token.type for token in blocks + inline}
        # A name is a code span, whose one change is that a line break is a space.
        assert {token.content for token in inline if token.type == "code_inline"} <= {
            HOSTILE.replace("\n", " "),
            "# `b`",
        }
        assert "<think>a</think><b>x</b>|y" in "".join(token.content for token in inline)
    assert {block.content for block in blocks if block.type == "fence"} == {f"{HOSTILE}\n"}


def test_an_html_report_is_one_file_in_which_hostile_text_stays_text():
    page = hostile().report("report.html").read_text()
    assert "<svg" in page
    assert "&lt;think&gt;" in page
    assert not [tag for tag in ("<think", "<script", "<img", "<link") if tag in page]


def test_csv_cells_are_never_formulas():
    outputs = ["=1+1", " +SUM(A1)", "@cmd", "-x", "plain, with\na break"]
    with (
        ev.EvalResult(frame("output", a=outputs).assign(score=-1.5))
        .to_csv()
        .open(encoding="utf-8-sig", newline="") as file
    ):
        rows = list(csv.DictReader(file))
    assert [row["output"] for row in rows] == ["'=1+1", "' +SUM(A1)", "'@cmd", "'-x", "plain, with\na break"]
    assert rows[0]["score"] == "-1.5"


def test_save_and_load_keep_the_frame_the_metrics_and_the_baseline():
    result = troubled()
    loaded = ev.EvalResult.load(result.save("saved.parquet"))
    pd.testing.assert_frame_equal(loaded.df, result.df)
    assert str(loaded) == str(result)


def test_a_metric_that_is_a_function_is_saved_as_its_values():
    metric = ev.Metric("long", lambda df: df["size"] > 1, where=lambda df: df["size"] < 9)
    result = ev.EvalResult(frame("size", a=[1, 2, 3, 10]), metric=metric)
    assert ev.EvalResult.load(result.save()).summary().equals(result.summary())


def test_a_file_that_is_no_saved_result_says_so():
    frame(a=[True]).to_parquet("plain.parquet")
    Path("text.parquet").write_text("hello")
    for name, message in (("plain", "not written by save"), ("text", "Could not read"), ("absent", "Could not read")):
        with pytest.raises(ev.StoreError, match=message):
            ev.EvalResult.load(f"{name}.parquet")


def test_parquet_is_not_saved_under_another_formats_name():
    with pytest.raises(ev.SetupError, match="to_csv"):
        ev.sweep(str, cases=[{"n": 1}], confirm=False).save("result.csv")


def test_markdown_mentions_no_one_links_no_issue_and_carries_no_terminal_escape():
    text = "@team see #42, org/repo#7 and GH-9 \x1b[2J"
    df = frame(**{text: [False]}).assign(case_name=text, output="\x1b]0;title\x07", correct_reason=text)
    result = ev.EvalResult(df, metric=ACCURACY)
    for markdown in (result.verdict().to_markdown(), str(result.side_by_side()), result.report().read_text()):
        page = MarkdownIt("commonmark").enable("table").render(markdown)
        # GitHub looks for no mention or reference in a code span.
        assert not re.search(r"@\w|#\d|GH-\d", re.sub("<code>.*?</code>", "", page))
        assert not re.search(r"[\x1b\x07]", page)
        assert r"@team see #42, org/repo#7 and GH-9 \x1b[2J" in page.replace("\u200b", "")


@pytest.mark.parametrize("write", ["to_csv", "save", "report", "side_by_side"])
def test_a_folder_in_place_of_a_file_gets_a_plain_sentence(write):
    Path("out").mkdir()
    with pytest.raises(ev.StoreError, match="out is a folder"):
        getattr(close(), write)("out")
