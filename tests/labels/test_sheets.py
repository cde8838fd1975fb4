import csv
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import oryxnb as ev
from tests.labels.test_grades import graded

POLITE = ev.Metric("politeness", "passed")
LOG = Path("labels/passed_human.jsonl")
AWKWARD = ["=1+1", "007", "#N/A", "1/2", "TRUE", "@x", "-5", "a\x00b\ud800", "long " * 9000]


def judged(metric=POLITE, outputs=None, **columns):
    outputs = outputs or [f"{'Please' if n % 3 else 'Now'} wait {n}" for n in range(40)]
    df = pd.DataFrame({"output": pd.Series(outputs, dtype=object)})
    df = df.assign(arm=["warm", "curt"] * (len(df) // 2) + ["warm"] * (len(df) % 2), rep=0, **columns)
    df = df.assign(case_name=[f"c{n // 2}" for n in df.index], input=[f"q{n // 2}" for n in df.index])
    return ev.EvalResult(
        df.assign(passed=["Please" in text for text in outputs], passed_reason="A why."), metric=metric
    )


def filled(path):
    sheet = pd.read_csv(path, dtype=str)
    return sheet.assign(label=["pass" if "Please" in text else "fail" for text in sheet["output"]])


def back(result, sheet, **options):
    sheet.to_csv("back.csv", index=False)
    return result.import_labels("back.csv", **options)


def test_a_sheet_is_the_start_of_the_queue_and_tells_neither_arm_nor_judge():
    result = judged()
    text = result.label_sheet("sheet.csv", n=24).read_text("utf-8-sig")
    assert text.startswith("id,input,output,label,note\n")
    assert [word for word in ("warm", "curt", "A why", "True") if word in text] == []
    sheet = filled("sheet.csv")
    assert sheet["output"][0] == result.annotate().current.output
    assert [back(result, sheet.sort_values("output")) for _ in range(2)] == [24, 0]
    assert (result.annotate().alignment.n, result.annotate().alignment.kappa) == (24, 1.0)
    rest = filled(result.label_sheet("next.csv"))
    assert (len(rest), set(rest["output"]) & set(sheet["output"])) == (16, set())


def test_a_workbook_has_a_drop_down_and_comes_back():
    result = graded()
    book = openpyxl.load_workbook(result.label_sheet("sheet.xlsx", n=30))
    sheet = book["Labels"]
    (rule,) = sheet.data_validations.dataValidation
    assert (rule.formula1, str(rule.sqref)) == ('"1,2,3,4,5,skip"', "C2:C31")
    for _, output, label, note in sheet.iter_rows(min_row=2):
        label.value, note.value = int(output.value[-1]), "seen"
    sheet["C2"] = "Skip"
    book.save("sheet.xlsx")
    assert result.import_labels("sheet.xlsx") == 29
    assert result.corrected()["value"].tolist() == pytest.approx([2.5, 2.5])
    with pytest.raises(ev.SetupError, match="may hold someone's answers"):
        result.label_sheet("sheet.xlsx")


def test_text_stays_text():
    result = judged(outputs=AWKWARD)
    for _ in range(2):  # A sheet with no answers can be written again.
        cells = openpyxl.load_workbook(result.label_sheet("sheet.xlsx"))["Labels"]["C"][1:]
    assert {cell.data_type for cell in cells} == {"s"}
    assert {*AWKWARD[:7], r"a\x00b\ud800"} < {cell.value for cell in cells}
    assert any(cell.value.endswith("13,000 more characters do not fit in a cell.]") for cell in cells)
    with result.label_sheet("sheet.csv").open(encoding="utf-8-sig") as file:
        assert {f"'{text}" for text in AWKWARD[:7] if text != "#N/A"} < {row[2] for row in csv.reader(file)}
    assert back(result, pd.read_csv("sheet.csv", dtype=str, keep_default_na=False).assign(label="fail")) == 9


def test_a_sheet_filled_from_the_top_is_a_random_sample_however_it_was_sorted_afterwards():
    sheet = filled((result := judged()).label_sheet("sheet.csv"))
    sheet.loc[25:, "label"] = None
    assert back(result, sheet.sort_values("output")) == result.annotate().alignment.n == 25


def test_answers_after_a_gap_correct_nothing_until_it_is_filled():
    sheet = filled((result := judged()).label_sheet("sheet.csv"))
    sheet.loc[5, "label"] = None
    with pytest.warns(UserWarning, match="5 of 39 answers are a random sample.* skip in rows 7,"):
        assert back(result, sheet) == 39
    assert (result.annotate().alignment.n, "34 labels on chosen outputs" in str(result)) == (5, True)
    back(result, sheet.fillna({"label": "skip"}))
    assert (result.annotate().alignment.n, "chosen outputs" in str(result)) == (39, False)


def test_a_sheet_cut_down_to_one_kind_of_output_is_not_a_random_sample():
    sheet = filled((result := judged()).label_sheet("sheet.csv"))
    with pytest.warns(UserWarning, match="Put back the rows"):
        back(result, sheet[sheet["label"] == "fail"])
    assert result.annotate().alignment.n < 3


def test_a_second_copy_of_a_sheet_does_not_replace_the_first_unasked():
    sheet = filled((result := judged()).label_sheet("sheet.csv"))
    back(result, sheet)
    with pytest.raises(ev.CaseFileError, match="Say whose sheet it is"):
        back(result, sheet.assign(label="pass"))
    assert back(result, sheet.assign(label="pass"), annotator="second") == 40


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda sheet: sheet.assign(output=sorted(sheet["output"])), "only some columns were sorted"),
        (lambda sheet: sheet.assign(id=[None, *sheet["id"][1:]]), "row 2: its id is missing"),
        (lambda sheet: sheet.drop(columns="label"), "no column 'label'"),
        (lambda sheet: pd.concat([sheet, sheet[:1].assign(label="pass"), sheet[:1].assign(label="fail")]), "another"),
    ],
)
def test_a_damaged_sheet_imports_nothing(damage, message):
    sheet = filled((result := judged()).label_sheet("sheet.csv"))
    with pytest.raises(ev.CaseFileError, match=message):
        back(result, damage(sheet))
    assert not LOG.exists()


def test_a_sheet_for_other_outputs_is_refused():
    with pytest.raises(ev.CaseFileError, match="made for other outputs"):
        back(judged(outputs=AWKWARD), filled(judged().label_sheet("sheet.csv")))


def test_a_sheet_of_pairs_knows_its_question():
    sheet = pd.read_csv((result := judged()).label_sheet("sheet.csv", metric="preferred"))
    assert list(sheet) == ["id", "input", "first", "second", "label", "note"]
    warm_first = sheet["first"].str.split().str[-1].astype(int) % 2 == 0
    assert back(result, sheet.assign(label=warm_first.map({True: "first", False: "second"}))) == 20
    assert result.corrected("preferred").iloc[0][["arm", "value"]].tolist() == ["warm", 1.0]


@pytest.mark.parametrize("options", [{"path": "sheet.txt"}, {"path": "sheet.csv", "n": 0}])
def test_a_sheet_needs_a_known_format_and_some_rows(options):
    with pytest.raises(ev.SetupError, match=r"\.xlsx or a \.csv|1 or more"):
        judged().label_sheet(**options)


@pytest.mark.parametrize("own", ["passed", "label"])
def test_the_results_own_columns_are_no_ones_labels(own):
    result = judged(label=[True, False] * 20, task_duration_s=0.1)
    export = pd.read_csv(result.to_csv()).drop(columns=list({"passed", "label"} - {own}))
    edited = export.assign(**{own: [not export[own][0], *export[own][1:]]})
    for sheet in (export, edited, export[["case_name", "arm", own]]):
        with pytest.raises(ev.CaseFileError, match=f"'{own}' repeats this result's own.*no one's labels"):
            back(result, sheet)
    assert back(result, export.assign(human="yes")) == 40


def test_a_case_files_gold_label_is_no_ones_label_but_a_typed_column_of_that_name_is():
    df = pd.DataFrame({"arm": "a", "case_name": ["x", "y"], "output": ["p", "q"], "expected": [True, False]})
    result = ev.EvalResult(df.assign(passed=True), metric=POLITE)
    with pytest.raises(ev.CaseFileError, match="own 'expected'"):
        back(result, pd.DataFrame({"name": ["x", "y"], "question": ["a", "b"], "label": ["yes", "no"]}))
    assert back(result, pd.DataFrame({"name": ["x", "y"], "passed": ["yes", "no"]})) == 2


def test_an_export_made_after_labelling_adds_no_second_voice():
    (result := judged()).annotate(annotator="first").label(True)
    assert result.import_labels(result.to_csv(), annotator="second") == 0


def test_a_workbook_with_decimal_repeats_loads():
    pd.DataFrame({"case_name": ["c0", "c1"], "arm": "warm", "rep": ["0.0", None], "label": [True, False]}).to_excel(
        "own.xlsx", index=False
    )
    assert judged().import_labels("own.xlsx", random=True) == 2


def test_skipping_all_but_the_bad_rows_makes_no_sample():
    result = judged()
    sheet = filled(result.label_sheet("sheet.csv"))
    assert back(result, sheet.replace({"label": {"pass": "skip"}})) >= 10
    assert result.corrected()["n_labels"].sum() == 0


def test_a_sheet_of_ones_own_must_say_how_it_was_drawn_unless_it_has_every_output():
    result = judged()
    sheet = result.df[["case_name", "arm"]].assign(label="pass")
    with pytest.raises(ev.CaseFileError, match=r"random=True .* random=False"):
        back(result, sheet[:-1])
    assert "passed_human" not in result.df
    assert back(result, sheet[:30], random=False) == 30
    assert result.corrected()["n_labels"].sum() == 0
    back(result, sheet)
    assert result.corrected()["n_labels"].sum() == len(sheet)


def test_both_answers_from_one_person_are_refused_naming_both_rows():
    sheet = pd.DataFrame({"case_name": "c0", "arm": "warm", "label": ["pass", "fail"]})
    with pytest.raises(ev.CaseFileError, match=r"row 3: .* another answer in row 2"):
        back(judged(), sheet)
    assert back(judged(), sheet.assign(annotator=["first", "second"]), random=True) == 2


def test_pass_and_fail_are_ambiguous_where_lower_is_better():
    result = judged(ev.Metric("grovelling", "passed", higher_is_better=False))
    sheet = pd.DataFrame({"case_name": ["c0", "c1"], "arm": "warm"})
    with pytest.raises(ev.CaseFileError, match=r"ambiguous.*Write yes"):
        back(result, sheet.assign(label=["pass", "fail"]))
    assert back(result, sheet.assign(label=["yes", "no"]), random=True) == 2
