"""What a verdict makes of a pairwise judge's answers."""

import json
import math

import pandas as pd
import pytest
from pydantic_evals import Case

import oryxnb as ev
from tests.support.data import shared
from tests.support.pairs import judged
from tests.support.sweeps import HOSTILE, kinds

CLEAR_WIN = "W" * 30 + "L" * 6 + "T" * 4


def finding(result, kind):
    return next(each for each in result.verdict().findings if each.kind == kind)


def test_the_score_is_bonett_price_on_wins_less_losses():
    result = judged(v2_v1="W" * 12 + "L" * 4 + "TF=" + "?")
    row = result.preferences().iloc[0]
    assert row[["arm", "versus", "wins", "ties", "losses"]].tolist() == ["v2", "v1", 12, 3, 4]
    won, lost = 13 / 21, 5 / 21  # One more of each, among two more cases.
    half = 1.959964 * math.sqrt((won + lost - (won - lost) ** 2) / 21)
    assert row[["value", "low", "high"]].tolist() == pytest.approx(
        [13.5 / 19, (won - lost - half + 1) / 2, (won - lost + half + 1) / 2]
    )
    assert (row["consistency"], row["first_rate"]) == pytest.approx((17 / 18, 18 / 34))
    assert result.pairs["score"].isna().tolist() == [False] * 19 + [True]
    assert result.pairs["consistent"].tolist()[-4:] == [True, False, pd.NA, pd.NA]
    assert finding(result, "pairs_unmeasured").cases == ("c19",)
    assert "NOT JUDGED for preferred: 1 of 20 pairs (c19)" in str(result.verdict())


def test_with_no_metric_the_preference_names_the_winner_and_a_saved_result_agrees():
    result = judged(v2_v1=CLEAR_WIN)
    assert result.verdict().conclusion.startswith("v2 wins: the judge prefers it to v1 (a score of 80.0%")
    assert result.best()[:2] == ("v2", 0.8)
    assert result.best().clean
    assert judged(v1_v2=CLEAR_WIN.translate(str.maketrans("WL", "LW"))).verdict().winner == "v2"
    loaded = ev.EvalResult.load(result.save())
    assert str(loaded) == str(result)
    assert loaded.pairs.equals(result.pairs)
    assert json.loads(json.dumps(result.verdict().to_dict(), allow_nan=False))["preferences"][0]["wins"] == 30
    assert "v2 against v1" in result.report("report.md").read_text()
    assert "v2 scores 80.0%" in result.chart().description


def test_a_close_call_names_no_winner_and_says_what_would_settle_it():
    verdict = judged(v2_v1="W" * 24 + "L" * 16).verdict()
    assert verdict.winner is None
    assert "more cases would probably settle" in str(verdict)
    assert "Neither is likely to score over" in str(judged(v2_v1="WL" * 20).verdict())


def test_beside_a_metric_a_preference_only_warns():
    options = {"columns": {"ok": lambda df: df["arm"] == "v1"}, "v2_v1": CLEAR_WIN}
    result = judged(metric="ok", **options)
    assert result.verdict().winner == "v1"
    assert finding(result, "preference_loss").level == "warning"
    assert judged(metric=["preferred", "ok"], **options).verdict().winner == "v2"


def test_the_ranking_is_the_mean_score_over_opponents():
    result = judged(b_a="WWWL" * 10, c_a="W" * 40, c_b="WWWT" * 10)
    ranking = result.ranking()
    assert ranking["arm"].tolist() == ["c", "b", "a"]
    assert ranking["value"].tolist() == pytest.approx([0.9375, 0.4375, 0.125])
    assert ranking["rank"].tolist() == [1, 2, 3]
    assert result.verdict().winner == "c"
    # An opponent that was met on fewer cases still weighs the same.
    assert judged(b_a="W" * 40, c_a="L" * 4, c_b="T" * 4).ranking().set_index("arm")["value"]["a"] == 0.5


def test_an_arm_that_beats_the_baseline_ranks_above_it_however_poor_the_others_are():
    ranking = judged(v1_prod="WWWLL" * 8, v2_prod="L" * 40, baseline="prod").ranking()
    assert ranking[["arm", "value"]].values.tolist() == [["v1", 0.6], ["prod", 0.5], ["v2", 0.0]]


def test_a_leader_that_loses_to_another_arm_is_no_winner():
    win, lose = "W" * 40, "L" * 40
    result = judged(a_b=win, a_c=win, a_d=win, a_e=lose, b_c=win, b_d="T" * 40, b_e=win, c_d=win, c_e=win, d_e=win)
    assert result.best().arm == "a"
    assert result.verdict().winner is None
    assert "a loses to e" in result.verdict().conclusion


def test_a_broken_guardrail_rules_the_preferred_arm_out():
    guardrail = ev.Metric("leaks", "leak", higher_is_better=False, budget=0.2)
    result = judged(v2_v1=CLEAR_WIN, guardrail=guardrail, columns={"leak": lambda df: df["arm"] == "v2"})
    assert result.verdict().winner is None
    assert result.best().arm == "v1"
    assert "breaks a guardrail" in result.verdict().conclusion


def test_unmeasured_pairs_cannot_make_a_win_or_hide_a_loss():
    result = judged(v2_v1="W" * 12 + "?" * 12)
    assert result.preferences()["significant"].item()
    assert result.verdict().winner is None
    assert "rests on unmeasured pairs" in result.verdict().conclusion
    assert judged(v2_prod="WL" * 5 + "?" * 20, baseline="prod").verdict().gate().code == 3
    nothing = judged(v2_prod="???", baseline="prod").verdict()
    assert nothing.conclusion.startswith("No result")
    assert nothing.gate().code == 3


def test_unmeasured_pairs_cannot_hide_a_loss_beyond_the_margin():
    assert judged(v2_prod="WL" * 50, baseline="prod").verdict().gate(margin=0.12) == (0, ())
    verdict = judged(v2_prod="WL" * 50 + "?" * 12, baseline="prod").verdict()
    assert verdict.gate() == (0, ())
    reason = "v2 has 12 unmeasured pairs on preferred, which could hide a loss to prod."
    assert verdict.gate(margin=0.12) == (3, (reason,))
    assert verdict.gate(margin=0.2) == (0, ())


def test_the_gate_cannot_decide_on_a_listed_preference_with_no_pair_judged():
    options = {"columns": {"ok": lambda df: df["n"] > 0}, "baseline": "prod"}
    listed = judged(metric=["ok", "preferred"], v2_prod="???", **options).verdict()
    assert listed.gate() == (3, ("preferred is NOT MEASURED: no pair has an answer.",))
    assert judged(metric="ok", v2_prod="???", **options).verdict().gate() == (0, ())
    assert judged(metric=["ok", "preferred"], v2_prod="WLT", **options).verdict().gate() == (0, ())


def test_the_gate_fails_an_arm_that_loses_to_the_baseline():
    verdict = judged(v1_prod=CLEAR_WIN, v2_prod="L" * 30 + "W" * 10, baseline="prod").verdict()
    assert verdict.winner is None
    assert verdict.conclusion == "v1 beats prod: the judge prefers it (a score of 80.0%, where 50% is even). v2 loses."
    assert verdict.gate().code == 1
    assert verdict.gate().reasons[0].startswith("v2 loses to prod")
    even = judged(v2_prod="WL" * 20, baseline="prod").verdict()
    assert even.gate() == (0, ())
    assert (even.gate(margin=0.05).code, even.gate(margin=0.2).code) == (1, 0)


@pytest.mark.parametrize(
    ("letters", "kind", "score", "fields"),
    [
        ("L" * 30 + "W" * 10, "preference_loss", 0.25, {"level": "serious"}),
        ("WL" * 20, "preference_undecided", 0.5, {"more_cases": None}),
        ("W" * 12 + "?" * 12, "fragile_preference", 1.0, {"pairs": 12, "blocks": True}),
    ],
)
def test_a_finding_about_a_preference_has_its_own_kind_and_gives_the_score(letters, kind, score, fields):
    findings = judged(v2_prod=letters, baseline="prod").verdict().to_dict()["findings"]
    found = next(each for each in findings if each["kind"] == kind)
    assert (found["arm"], found["versus"], found["score"]["value"]) == ("v2", "prod", score)
    assert {name: found[name] for name in fields} == fields


def test_the_conclusion_tells_of_a_fall_on_a_metric_that_is_listed_after_the_preference():
    columns = {"ok": lambda df: df["arm"] == "prod"}
    verdict = judged(v2_prod=CLEAR_WIN, baseline="prod", metric=["preferred", "ok"], columns=columns).verdict()
    assert "v2 is worse than prod by 100.0 points on ok" in verdict.conclusion


def test_clusters_widen_the_interval():
    options = {"v2_v1": "W" * 40 + "L" * 20, "columns": {"document": lambda df: df["n"] // 10}}
    assert judged(**options).verdict().winner == "v2"
    assert judged(cluster="document", **options).verdict().winner is None


def test_a_slice_that_loses_is_named_and_synthetic_cases_stay_out_of_the_score():
    columns = {"language": lambda df: df["n"].map(lambda n: "de" if n < 15 else "en")}
    result = judged(v2_v1="L" * 15 + "W" * 60, slices=["language"], columns=columns)
    assert "v2 loses to v1 on language = de (15 cases)" in str(result.verdict())
    made_up = judged(v2_v1="L" * 15 + "W" * 5, columns={"synthetic": lambda df: df["n"] < 15})
    assert made_up.preferences()["value"].item() == 1


def test_a_win_by_the_longer_arm_is_flagged_where_the_judge_likes_length():
    told = str(judged(v2_v1=CLEAR_WIN, lengths=(900, 300)).verdict())
    assert "v2 may win by length" in told
    assert "900 characters to the 300 of v1" in told
    assert "length_bias" not in kinds(judged(v2_v1=CLEAR_WIN, lengths=(300, 900)))
    assert "position_bias" not in kinds(judged(v2_v1=CLEAR_WIN))


def test_asking_for_what_is_not_there_says_how_to_get_it():
    plain = ev.EvalResult(pd.DataFrame({"arm": ["a", "b"], "case_name": "q"}))
    with pytest.raises(ev.SetupError, match=r"Add ev\.prefer"):
        plain.ranking()
    with pytest.raises(ev.SetupError, match="Did you mean 'preferred'"):
        judged(b_a="W").preferences("prefered")


def test_a_failed_call_is_counted_and_names_stay_text():
    def write(n, style):
        if n == 0 and style == "long":
            raise RuntimeError("down")
        return style

    def longer(inputs, first, second):
        return "first" if len(first) > len(second) else "second", HOSTILE

    arms = ev.named(**{"<b>x</b>": "long", "short": "s"})
    cases = [Case(name=f"c{n}", inputs=n) for n in range(20)]
    result = ev.sweep(write, cases=cases, evaluators=[ev.prefer(longer, swap=False)], style=arms, confirm=False)
    assert result.preferences()[["wins", "ties", "losses", "longer_rate"]].values.tolist() == [[0, 0, 19, 1]]
    assert result.pairs["consistent"].isna().all()
    assert finding(result, "pairs_unmeasured").cause == "call"
    assert result.verdict().winner == "<b>x</b>"
    assert "<b>x" not in result.report("report.html").read_text()


@pytest.mark.parametrize(
    ("judge", "right", "consistency"),
    [
        ("GPT-4", (95, 96), 95),
        ("ChatGPT", (80, 83), 71),
        ("LLaMA2", (79, 82), 79),
        ("Falcon", (71, 77), 52),
        ("PaLM2", (78, 88), 80),
    ],
)
def test_llmbars_judges_have_their_published_consistency(judge, right, consistency):
    """LLMBar Natural, by Zeng and others. It counts no decision twice as the same answer, so here that is a tie."""
    rows = pd.read_csv(shared("data/llmbar_natural.csv")).query("judge == @judge").fillna(0).to_dict("records")

    def output(row, number):
        return str(number) * row[f"length_{number}"]

    def replay(row, first, second):
        winner = str(int(row[f"winner_{first[0]}_first"]))
        return {first[0]: "first", second[0]: "second", "0": "tie"}[winner]

    cases = [Case(name=row["case"], inputs=row) for row in rows]
    result = ev.sweep(output, cases=cases, evaluators=[ev.prefer(replay)], number=ev.named(one=1, two=2), confirm=False)
    assert result.preferences()["consistency"].item() == pytest.approx(consistency / 100)
    better = {row["case"]: row["people"] for row in rows}
    two_first = sum(p.choices[0] == ("first" if better[p.case_name] == 2 else "second") for p in result.facts.pairs)
    one_first = sum(p.choices[1] == ("first" if better[p.case_name] == 1 else "second") for p in result.facts.pairs)
    assert (one_first, two_first) == right
    if judge in ("Falcon", "GPT-4"):
        assert ("favours the output shown first" in str(result.verdict())) == (judge == "Falcon")
