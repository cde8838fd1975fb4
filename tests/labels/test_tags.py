from pathlib import Path

import pandas as pd
import pytest

import oryxnb as ev
from oryxnb._result.result_state import result_state

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "tags"


def tags_in(folder, second="one"):
    df = pd.DataFrame(
        {
            "arm": ["a", "a", "b", "b"],
            "case_name": ["x", "y"] * 2,
            "input": ["q1", "q2"] * 2,
            "output": ["same", second, "same", None],
            "error": [None, None, None, "ValueError: no"],
        }
    )
    return result_state(ev.EvalResult(df, labels=folder)).book.tags


def test_a_version_1_file_opens():
    assert tags_in(FIXTURE).current.by_row == {0: ("wrong date",), 2: ("wrong date",), 3: ("crash",)}


def test_a_tag_follows_its_output_into_other_views_and_leaves_an_output_that_changed(tmp_path):
    one, other = tags_in(tmp_path), tags_in(tmp_path)
    assert other.of(1) == ()
    one.tag([1], "refused")
    other.tag([0, 1], " Refused ")
    assert one.current.by_row == {0: ("refused",), 1: ("refused",), 2: ("refused",)}
    assert len(one.path.read_text().splitlines()) == 2
    assert tags_in(tmp_path, second="edited").of(1) == ()
    one.untag([2], "refused")
    assert other.current.by_row == {1: ("refused",)}


def test_a_merge_with_a_torn_line_loses_no_tag(tmp_path):
    tags = tags_in(tmp_path)
    lines = (FIXTURE / tags.path.name).read_text().splitlines()
    tags.path.write_text("\n".join([*reversed(lines), '{"v": 1, "ta']))
    tags.tag([1], "late")
    assert tags.current.by_row == tags_in(FIXTURE).current.by_row | {1: ("late",)}
    assert tags.current.unreadable == (5,)
    assert tags.current.names == ("wrong date", "crash", "late")


@pytest.mark.parametrize("name", ["", "  ", None, "x" * 61])
def test_a_tag_is_a_few_words(tmp_path, name):
    with pytest.raises(ev.OryxError, match="A tag"):
        tags_in(tmp_path).tag([0], name)
