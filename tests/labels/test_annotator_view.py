"""The annotator's behaviour, with no browser."""

import json
from pathlib import Path

import pytest

import oryxnb as ev
from tests.labels.test_grades import graded
from tests.labels.test_sheets import LOG, judged
from tests.support.views import buttons, enter, page, press, text


def lines():
    return [json.loads(line) for line in LOG.read_text().splitlines()]


def on_show(widget):
    return page(widget).select_one(".oryx-output").get_text().strip()


def note(widget):
    return page(widget).select_one("[aria-label=Note]")["value"]


def test_a_second_person_sees_the_same_screens_whatever_the_first_said():
    def screens(first_says):
        LOG.unlink(missing_ok=True)
        result = judged()
        for _ in range(3):
            result.annotate(annotator="first").label(first_says, note="mine")
        widget, seen = ev.widget(result.annotate(annotator="second")), []
        for button in ("^Agreement", "^Skip", "^Agreement", "^Pass", "^Agreement"):
            press(widget, button)
            seen.append(text(widget))
        return seen

    seen = screens(True)
    assert seen == screens(False)
    assert ["A why" in screen for screen in seen] == [False, False, False, True, True]
    assert ["kappa" in screen for screen in seen] == [False, False, False, False, True]
    assert "warm" not in seen[3]


def test_a_note_stays_with_its_output_through_an_undo():
    widget = ev.widget(judged().annotate())
    first = on_show(widget)
    press(widget, "^Pass", "about: the first")
    assert note(widget) == ""
    press(widget, "^Undo", "about the second")
    assert (on_show(widget), note(widget)) == (first, "about: the first")
    press(widget, "^Fail", note(widget))
    assert note(widget) == "about the second"
    assert [line.get("note") for line in lines()] == ["about: the first", None, "about: the first"]


def test_a_label_that_cannot_be_saved_says_so_and_can_be_given_again():
    widget = ev.widget(judged().annotate())
    first = on_show(widget)
    Path("labels").write_text("in the way")
    press(widget, "^Pass", "keep this")
    assert ("was not saved" in text(widget), on_show(widget)) == (True, first)
    Path("labels").unlink()
    press(widget, "^Pass", "keep this")
    assert ("was not saved" in text(widget), [line["note"] for line in lines()]) == (False, ["keep this"])


def test_two_views_keep_step_unless_a_note_is_being_written():
    one, other = (ev.widget(judged().annotate()) for _ in range(2))
    press(one, "^Pass")
    press(other, "^Fail")
    second = lines()[-1]
    press(one, "^Undo")
    assert lines()[-1]["undo"] == second["id"]
    waiting = on_show(other)
    assert on_show(one) == waiting
    enter(other, "Note", "half written")
    press(one, "^Pass")
    assert (on_show(other), note(other)) == (waiting, "half written")
    press(other, "^Fail", "half written")
    assert (lines()[-1]["output"], on_show(other)) == (second["output"], on_show(one))


def test_a_key_pressed_twice_labels_only_the_output_that_was_seen():
    widget = ev.widget(judged().annotate())
    button = page(widget).select_one("button[data-keys=p]")
    for _ in range(2):
        widget.act(button.find_parent(attrs={"data-pane": True})["data-pane"], button["data-action"] + ":")
    assert len(lines()) == 1


@pytest.mark.parametrize(
    ("subject", "answers"), [(None, ["1", "2", "3", "4", "5"]), ("preferred", ["First ←", "Tie t", "Second →"])]
)
def test_the_buttons_are_the_questions_answers_until_nothing_is_left(subject, answers):
    widget = ev.widget(graded(cases=1).annotate(subject))
    assert buttons(widget) == ["Use this name", *answers, "Skip s", "Agreement so far a"]
    while answers[0] in buttons(widget):
        press(widget, answers[0])
    assert ("Nothing is left" in text(widget), buttons(widget)[1:]) == (True, ["Undo u", "Agreement so far a"])


def test_an_output_is_text():
    widget = ev.widget(judged(outputs=["<img src=x onerror=alert(1)>"]).annotate())
    enter(widget, "Note", '"><img src=x>')
    for rendered in (True, False):
        enter(widget, "Rendered", rendered)
        assert (page(widget).select("img"), on_show(widget)) == ([], "<img src=x onerror=alert(1)>")
