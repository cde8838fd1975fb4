import re

import pytest
from playwright.sync_api import expect

import oryxnb as ev
from tests.support.data import CHECKOUT, shared
from tests.support.sweeps import HOSTILE

pytestmark = pytest.mark.browser

DEMO = CHECKOUT / "tests" / "fixtures" / "triage"

TRIAGE = """
import oryxnb as ev, programs

def triage(ticket, approach):
    if "smoking" in ticket and approach is programs.eager:
        raise TimeoutError("no answer")
    return approach(ticket)

def correct(ctx):
    return ctx.output.queue == ctx.expected_output

def escalated(ctx):
    return ctx.output.escalate

alarms = ev.Metric("false alarms", "escalated", where="~urgent", higher_is_better=False, budget=0.1)
result = ev.sweep(
    triage, cases=ev.load_cases("tickets.csv", inputs="ticket"),
    evaluators=[correct, escalated, ev.checks.regex("two working days", field="reply")],
    metric=ev.Metric("routed correctly", "correct"), guardrail=alarms, slices=["language"], baseline="keywords",
    approach=[programs.keywords, programs.nearest, programs.eager], retries=0, confirm=False,
)
result
"""


def button(place, name):
    return place.get_by_role("button", name=re.compile(name))


def open_case(place):
    return place.locator(".oryx-case .oryx-title")


def test_the_result_tabs_their_links_and_the_exports(lab):
    files = {name: (DEMO / name).read_text("utf-8") for name in ("tickets.csv", "programs.py")}
    with lab([TRIAGE, "result.chart()"], files=files) as nb:
        view = nb.run(0)
        expect(view.get_by_role("tab")).to_contain_text(["Verdict", "Failures", "Slices", "Side by side", "Export"])
        view.locator(".oryx-note", has_text="NOT SCORED").get_by_role("button", name="See 1 case").click()
        expect(view.locator(".oryx-entry")).to_have_count(1)
        expect(view.locator(".oryx-arm-error")).to_contain_text("TimeoutError: no answer")
        expect(view.locator(".oryx-arm-head b")).to_have_text(["eager"])
        expect(view.locator(".oryx-arm-error")).to_be_in_viewport()
        button(view, "Show every case").click()
        view.get_by_label("keywords", exact=True).check()
        button(view, "Disagreements").click()
        expect(view.locator(".oryx-field-changed").first).to_contain_text("queue")
        nb.screenshot("viewer", view)

        view.get_by_role("tab", name="Slices").click()
        expect(view.locator("svg.marks")).to_contain_text("routed correctly by language")
        nb.screenshot("slices", view)
        german = int(view.locator("tr", has=button(nb.page, "^de$")).locator("td").nth(1).inner_text())
        button(view, "^de$").click()
        expect(view).to_contain_text("Only the cases of: language = de")
        expect(view.locator(".oryx-entry")).to_have_count(german)
        second = view.locator(".oryx-name").nth(1).get_attribute("title")
        expect(view.locator("[data-pane]:focus > .oryx-browse")).to_be_visible()
        nb.page.keyboard.press("j")
        expect(view.locator('[aria-current="true"] .oryx-name')).to_have_attribute("title", second)

        view.get_by_role("tab", name="Errors").click()
        expect(view.locator("table").first).to_contain_text("TimeoutError: no answer")
        expect(view.locator("table").last).to_contain_text("policy_violation")
        nb.screenshot("errors", view)

        view.get_by_role("tab", name="Export").click()
        button(view, "Copy markdown").click()
        expect(view).to_contain_text("Copied the markdown")
        assert nb.page.evaluate("navigator.clipboard.readText()").startswith("**`nearest` is better than `keywords`")
        for name, suffix in (("markdown", ".md"), ("HTML", ".html"), ("CSV", ".csv"), ("parquet", ".parquet")):
            button(view, f"Save {name}$").click()
            expect(view.get_by_role("status")).to_contain_text(suffix)
        assert len(ev.EvalResult.load(next(nb.folder.glob("results/*.parquet"))).df) == 288
        nb.screenshot("export", view)
        for file in (nb.folder / "results").iterdir():
            file.unlink()
        (nb.folder / "results").rmdir()
        (nb.folder / "results").touch()
        button(view, "Save CSV").click()
        expect(view.get_by_role("status")).to_contain_text("results is a file, not a folder")

        expect(nb.run(1).locator("svg.marks")).to_contain_text("difference from keywords")


BBH = """
import pandas as pd, oryxnb as ev
df = pd.read_json({path!r}, lines=True, dtype=False).rename(columns={{"case": "case_name", "question": "input"}})
df = df.drop(columns=["answer", "canary"])
accuracy = ev.Metric("accuracy", "correct")
viewer = ev.EvalResult(df, metric=accuracy, slices=["task"], baseline="direct").side_by_side()
viewer
"""


def test_real_outputs_are_filtered_searched_and_tagged_by_key(lab):
    cells = [
        BBH.format(path=str(shared("data/bbh_outputs_6tasks.jsonl"))),
        "print(len(viewer.cases), 'listed', viewer.df['task'].unique().tolist())",
        "viewer.select('failures', search='', arm='cot');",
        "before = ev.EvalResult(df[df['arm'] == 'direct'], metric=accuracy)\nbefore",
        "ev.combine(before=before, after=ev.EvalResult(df[df['arm'] == 'cot'], metric=accuracy))",
    ]
    with lab(cells) as nb:
        view = nb.run(0)
        expect(view.locator(".oryx-entry")).to_have_count(20)
        expect(view.locator(".oryx-entry").first).to_contain_text("worse")
        nb.screenshot("viewer-text", view)
        names = view.locator(".oryx-name").all_text_contents()
        view.locator(".oryx-entry").first.click()
        for key in "jjjk":
            nb.page.keyboard.press(key)
        expect(open_case(view)).to_have_text(names[2])
        for key in "dda":
            nb.page.keyboard.press(key)
        assert nb.page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex") == 0
        expect(nb.page.locator(".jp-Notebook .jp-Cell")).to_have_count(len(cells))
        button(view, "Next page").click()
        expect(view).to_contain_text("21 to 40 of")

        view.get_by_label("Slice").select_option(label="task = word_sorting")
        button(view, "Regressions").click()
        expect(button(view, "Regressions")).to_have_attribute("aria-pressed", "true")
        worse, better = (int(button(view, name).locator("b").inner_text()) for name in ("Regressions", "Improvements"))
        assert worse - better == 25  # 50.4% against 40.4%, of 250.
        expect(nb.run(1)).to_contain_text(f"{worse} listed ['word_sorting']")
        view.get_by_label("Baseline").select_option(label="cot")
        expect(button(view, f"Regressions {better}$")).to_be_visible()
        expect(view.locator(".oryx-arm-head").first).to_contain_text("cot baseline")

        view.get_by_label("Slice").select_option(label="all")
        button(view, "^All").click()
        view.get_by_role("searchbox").press_sequentially("christmas eve of 1937")
        expect(open_case(view)).to_have_text(re.compile("date_understanding"))
        expect(view.locator(".oryx-given").first).to_contain_text("Christmas Eve of 1937")
        expect(view.get_by_role("searchbox")).to_be_focused()

        nb.page.keyboard.press("Escape")
        nb.page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 2")
        nb.command("notebook:run-cell")
        expect(view).to_contain_text("concentrated in task = word_sorting (149 of 250)")
        expect(view.get_by_role("searchbox")).to_have_value("")

        view = nb.run(3)
        view.get_by_role("tab", name="Failures").click()
        expect(view).to_contain_text("wrong in direct")
        # Keys are pressed as fast as a script can, and each must reach the case that was open by then.
        nb.page.keyboard.type("twrong date\n")
        expect(button(view, "Tag as wrong date")).to_be_visible()
        nb.page.keyboard.type("j1j1jtoff by a day\nj")
        expect(view).to_contain_text("by tag: wrong date 3 | off by a day 1 | untagged")
        button(view, "^wrong date 3").click()
        expect(view.locator(".oryx-entry")).to_have_count(3)
        nb.screenshot("failures", view)
        button(view, "Save these 3 as cases").click()
        expect(view.get_by_role("status")).to_contain_text("-cases.jsonl")
        assert len(ev.load_cases(next(nb.folder.glob("results/*.jsonl")))) == 3
        button(view, "Remove the tag wrong date").click()
        expect(view).to_contain_text("by tag: wrong date 2")
        nb.page.keyboard.type(f"t{'x' * 70}\n")
        expect(view.get_by_role("status")).to_contain_text("at most 60 characters")

        view = nb.run(4)
        expect(view.locator(".oryx-fixes tr", has_text="wrong date").locator("td").nth(1)).to_have_text("2")
        nb.screenshot("fixes", view)


def test_hostile_text_stays_text_and_repeats_and_long_outputs_open(lab):
    cell = f"""
import sys; sys.path.append({str(CHECKOUT)!r})
import pandas as pd, oryxnb as ev
from tests.support.sweeps import HOSTILE
rows = [
    dict(arm=f"<i>{{arm}}</i>", case_name=HOSTILE, input=HOSTILE, rep=rep, ok=arm == 0 or rep != 1, ok_reason=HOSTILE,
         output=HOSTILE + "\\r\\n" + ("今日は晴れです" if arm == 0 or rep != 1 else "今日は雨です"))
    for arm in range(8) for rep in range(3)
]
rows += [dict(arm=f"<i>{{n}}</i>", case_name="long", rep=0, ok=n == 1, output=f"{{n}} ab " * 40_000) for n in (0, 1)]
result = ev.EvalResult(pd.DataFrame(rows), metric=ev.Metric(HOSTILE, "ok"))
result.side_by_side()
"""
    static = "display({'text/html': result.side_by_side()._repr_mimebundle_()['text/html']}, raw=True)"
    with lab([cell, "result", static]) as nb:
        view = nb.run(0)
        outputs = view.locator(".oryx-output .oryx-text")
        expect(outputs).to_have_count(8)
        assert outputs.nth(1).text_content() == f"{HOSTILE}\r\n今日は雨です"
        expect(view.locator("ins").first).to_have_text("雨")
        mixed = view.locator(".oryx-arm", has_text="<i>1</i>")
        expect(mixed).to_contain_text("2/3 pass")
        nb.screenshot("viewer-hostile", view)
        mixed.get_by_role("button", name="Repeat 3: pass").click()
        expect(outputs.nth(1)).to_contain_text("晴れ")
        view.get_by_label("Highlight").uncheck()
        expect(view.locator("ins")).to_have_count(0)
        view.get_by_label("Highlight").check()
        view.get_by_label("Rendered").check()
        expect(view.locator(".oryx-output .oryx-prose").first).to_contain_text("<think>")
        view.get_by_label("Rendered").uncheck()
        view.get_by_label("<i>7</i>", exact=True).uncheck()
        expect(outputs).to_have_count(7)

        button(view, "^long").click()
        expect(view).to_contain_text("Not highlighted: the texts differ over more than 30,000 characters")
        button(view, "Show all").first.click()
        expect(view).not_to_contain_text("characters are folded")
        assert len(outputs.first.text_content()) == 200_000

        expect(nb.run(1).locator("svg.marks")).to_contain_text("<think>")
        assert nb.run(2).locator(".oryx-output .oryx-text").first.text_content().startswith(HOSTILE)
        expect(nb.page.locator(".jp-OutputArea :is(img:not(.oryx-still), think, mjx-container, script)")).to_have_count(
            0
        )
        assert nb.page.evaluate("window.ran") is None
