"""Which cases `holdout=` withholds."""

import pytest

import oryxnb as ev
from tests.support.tries import load, rows


def withheld(cases):
    return {case.name for case in cases.excluded}


def questions(documents=40, text="document {}"):
    return [row | {"document": text.format(row["n"] % documents)} for row in rows(200)]


def split_documents(cases, part):
    sides = [{getattr(case, part)["document"] for case in side} for side in (cases, cases.excluded)]
    assert all(sides)
    return sides[0] & sides[1]


def test_a_case_keeps_its_side_in_every_release_as_the_file_or_the_share_grows():
    assert sorted(withheld(load(12, holdout=0.3))) == ["c6", "c7", "c8", "c9"]
    large = load(2_000, holdout=0.3)
    assert len(large.excluded) == pytest.approx(600, abs=60)
    assert withheld(large) & {row["name"] for row in rows()} == withheld(load(holdout=0.3))
    assert (
        withheld(ev.load_cases(rows()[::-1], holdout=0.3)) == withheld(load(holdout=0.3)) < withheld(load(holdout=0.5))
    )
    assert withheld(ev.load_cases(list(load()), holdout=0.3)) == withheld(load(holdout=0.3))


def test_marked_cases_are_withheld_beside_the_share_and_take_their_cluster():
    table = [row | {"holdout": row["n"] == 1} for row in questions()]
    assert withheld(ev.load_cases(table, holdout=0.3)) == withheld(load(200, holdout=0.3)) | {"c1"}
    assert withheld(ev.load_cases(table, cluster="document")) == {"c1", "c41", "c81", "c121", "c161"}


@pytest.mark.parametrize(("inputs", "part"), [("n", "metadata"), (["n", "document"], "inputs")])
def test_a_cluster_stays_on_one_side_and_clusters_the_sweep(inputs, part):
    cases = ev.load_cases(questions(), inputs=inputs, holdout=0.3, cluster="document")
    assert not split_documents(cases, part)
    assert "clusters by document" in str(ev.sweep(bool, cases=cases, metric="output", confirm=False))


def test_cases_that_share_a_long_text_go_together_unless_told_not_to():
    table = questions(text="A long report, number {}. " + "Words. " * 40)
    assert not split_documents(ev.load_cases(table, holdout=0.3), "inputs")
    assert split_documents(ev.load_cases(table, holdout=0.3, cluster=False), "inputs")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"holdout": share}, "such as 0.3") for share in (30, 1, -0.1, True, "0.3", float("nan"))),
        ({"holdout": 0.3, "cluster": "docment"}, "Did you mean 'document'"),
        ({"holdout": 0.3, "cluster": ["document"]}, "one column"),
    ],
)
def test_a_bad_share_or_cluster_is_refused(options, message):
    with pytest.raises(ev.SetupError, match=message):
        ev.load_cases(questions(), **options)


def test_copies_of_an_unnamed_case_go_together_and_a_cluster_of_2_is_that_of_2_point_0():
    cases = ev.load_cases([{"n": n // 2} for n in range(200)], inputs="n", holdout=0.3)
    assert {case.inputs for case in cases}.isdisjoint(case.inputs for case in cases.excluded)
    whole, floats = (ev.load_cases(questions(text=text), holdout=0.3, cluster="document") for text in ("{}", "{}.0"))
    assert withheld(whole) == withheld(floats)


def test_a_share_that_withholds_nothing_warns():
    with pytest.warns(UserWarning, match="withholds none"):
        load(3, holdout=0.001)
