import pandas as pd
import pytest

import oryxnb as ev
from oryxnb._cases.existing_outputs import load_outputs
from tests.cases.files import inputs, write


def read(text, **options):
    return load_outputs(write("log.csv", text), **options)


def test_a_wide_table_has_a_column_for_each_arm_and_empty_cells_are_missing():
    text = "Name,Question,Expected,Old Model,New,holdout\na,1+1,2,2,@b.md,\nb,2+2,4, ,4,\nc,3+3,6,6,6,1\n"
    found = read(text, outputs={"old": "old model", "new": "New"})
    assert inputs(found.cases) == [{"question": "1+1"}, {"question": "2+2"}]
    assert found.by_arm == {
        "old": {("a", 0): "2", ("c", 0): "6"},
        "new": {("a", 0): "@b.md", ("b", 0): "4", ("c", 0): "6"},
    }
    assert (found.repeats, len(found.cases.excluded)) == (1, 1)


def test_a_long_table_joins_rows_by_their_inputs_and_counts_repeats():
    text = "model,q,reply,topic,ms\nx,one,1,t,5\ny,one,uno,t,6\nx,one,01,,7\ny,two,dos,u,8\n"
    found = read(text, outputs="reply", arm="model", inputs="q")
    one, two = (case.name for case in found.cases)
    assert found.by_arm == {"x": {(one, 0): "1", (one, 1): "01"}, "y": {(one, 0): "uno", (two, 0): "dos"}}
    assert (found.repeats, [case.metadata for case in found.cases]) == (2, [{"topic": "t"}, {"topic": "u"}])
    assert "differ between the rows of a case are left out: ms" in repr(found.cases)


def test_a_frame_keeps_its_types_and_its_repeat_numbers():
    frame = pd.DataFrame({"case_name": "a", "arm": "x", "rep": [3.0, 1.0, 2.0], "q": 1, "output": [0, [1], None]})
    found = load_outputs(frame, outputs="output", arm="arm")
    assert (found.by_arm, inputs(found.cases)) == ({"x": {("a", 2): 0, ("a", 0): [1]}}, [{"q": 1}])


def test_an_output_inside_an_object_is_not_left_among_the_inputs():
    rows = [{"chat": [{"content": "hi"}, {"content": "hello"}]}]
    found = load_outputs(rows, outputs={"prod": "chat.-1.content"})
    assert (inputs(found.cases), [*found.by_arm["prod"].values()]) == ([{"chat": [{"content": "hi"}]}], ["hello"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("q,reply\na,b", {"outputs": "replies"}, "outputs= needs a column 'replies'. Did you mean 'reply'"),
        ("q,o\na,", {}, "every output in 'o' is empty"),
        ("q,o\na,b", {"inputs": "o"}, "both the outputs and"),
        ("q,o,m\na,b,x", {"outputs": {"x": "o"}, "arm": "m"}, "With arm="),
        ("q,o,m\na,b,", {"arm": "m"}, "line 2, column 'm': this row names no arm"),
        ("name,q,o,m\nn,a,b,x\nn,A,b,y", {"arm": "m"}, "line 3: case 'n' has other inputs at line 2"),
        ("name,q,expected,o,m\nn,a,1,b,x\nn,a,2,b,y", {"arm": "m"}, "expects another value at line 2"),
        ("name,q,o,rep\nn,a,b,0\nn,a,c,0", {}, "line 3: case 'n' has this output at line 2"),
        ("q,ms,o,m\na,1,b,x\na,2,b,y", {"arm": "m"}, "no case has outputs of two arms"),
    ],
)
def test_a_table_that_is_unclear_is_refused(text, options, message):
    with pytest.raises(ev.SetupError, match=message):
        read(text, **{"outputs": "o"} | options)
