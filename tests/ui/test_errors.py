"""In a notebook, a user's mistake shows its message first, and then only the user's own lines."""

import pytest

from tests.support.kernel import CellError, kernel

KEY = "sk-proj-Zq81LmXv04TbRw77YhKd"


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("errors")
    (folder / "bad.json").write_text('[{"question": ')
    with kernel(folder) as running:
        running.run("import oryxnb as ev\nrows = [{'n': n} for n in range(20)]")

        def lines(cell):
            with pytest.raises(CellError) as raised:
                running.run(cell)
            return "\n".join(raised.value.traceback).splitlines()

        yield lines


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("ev.load_cases('bad.json')", "CaseFileError: bad.json, line 1, column 15: this is not valid JSON"),
        ("ev.Sweep(lambda n: n, cases=rows, prompt=['a'])", "ArgumentError: lambda() has no parameter 'prompt'"),
        ("ev.sweep(lambda n: 1 / 0, cases=rows, confirm=False)", "EvalFailureRateError: 10 of 10 calls failed"),
        ("ev.sweep(lambda n: n, cases=rows, confirm=False).confusion('a')", "ColumnError: "),
        ("ev.load_run('missing')", "StoreError: "),
    ],
)
def test_the_message_comes_first_and_then_the_line_of_the_cell(shown, code, start):
    lines = shown(f"x = 1\n{code}")
    assert lines[0].startswith(start)
    assert f"\n\n  Cell, line 2, in <module>\n    {code}" in "\n".join(lines)
    assert len(lines) <= 6


def test_a_function_of_the_users_that_raised_is_shown_with_its_line(shown):
    lines = shown("def revision():\n    return {}['index']\n\nev.Sweep(lambda n: n, cases=rows, watch=revision).plan()")
    assert lines[0].endswith("such as watch=, raised KeyError: 'index'")
    assert "    return {}['index']" in lines
    assert len(lines) < 10


def test_no_key_or_control_character_is_shown(shown):
    text = "\n".join(shown(f"ev.load_cases('\\x1b[2J {KEY}.csv')"))
    assert text.startswith("CaseFileError: \\x1b[2J [hidden]")
    assert KEY not in text
