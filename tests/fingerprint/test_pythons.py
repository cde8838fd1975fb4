"""Keys are the same on every Python. `tests/run` runs this on the oldest and the newest."""

import json
import linecache
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import oryxnb as ev
from oryxnb._fingerprint import fingerprint
from tests.fingerprint import portable

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())


def of(value):
    return fingerprint(str, params={"value": value}, ignore=(), root=Path("/project"))


def test_digests_are_those_of_python_3_11():
    found = {name: of(value) for name, value in portable.VALUES.items()}
    assert {name: each.digest for name, each in found.items()} == PINNED
    assert [gap for each in found.values() for gap in each.unread] == []


def test_a_comprehensions_variable_hides_no_global(monkeypatch):
    monkeypatch.setattr(portable, "rule", "Be kind.")
    assert of(portable.shadowed).digest != PINNED["shadowed"]
    assert of(portable.not_shadowed).digest == PINNED["not shadowed"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Earlier Pythons evaluate annotations at once.")
def test_a_type_that_only_type_checkers_import_needs_no_quotes(load):
    code = """
        @dataclass
        class Config:
            client: "Client" = None
        def helper(client: "Client"): return Config().client
        def target(n, side): return helper(n)
    """
    load(code)[1].run(confirm=False)
    assert load(code.replace('"Client" =', "Client ="), "BARE")[1].plan().new_calls == 0
    assert load(code.replace('"Client"', "Client"), "ALL")[1].run(confirm=False).df["error"].isna().all()


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Earlier Pythons evaluate annotations at once.")
def test_any_function_of_the_users_may_name_such_a_type(load):
    module, sweep = load("""
        import oryxnb as ev
        def target(n: Missing, side: Missing = "a") -> Missing: return side
        def score(ctx: Missing) -> Missing: return True
        def judge(inputs: Missing, first: Missing, second: Missing): return "tie"
        def brief(output: Missing, input: Missing): return True
        def grade(input: Missing, output: Missing, criteria: Missing): return 1.0
        class Task(ev.TaskEval):
            def dataset(self) -> Missing: return ["a"]
            def case(self, inputs: Missing) -> Missing: return inputs
    """)
    checks = [ev.checks.custom(module.brief), ev.checks.semantic(module.grade, "Fine?")]
    evaluators = [ev.when(checks, module.score), ev.prefer(module.judge)]
    result = ev.sweep(module.target, cases=["a"], evaluators=evaluators, side=["a", "b"], confirm=False)
    assert (result.df["score"].tolist(), result.pairs["score"].tolist()) == ([True, True], [0.5])
    assert ev.sweep(module.Task, confirm=False).df["output"].tolist() == ["a"]
    assert "--side" in CliRunner().invoke(ev.build_app(sweep), ["--help"]).output


def test_a_marimo_cell_has_the_keys_of_the_same_code_in_a_file(load, monkeypatch):
    compiler = pytest.importorskip("marimo._ast.compiler")
    code = (
        "_PROMPTS = {'a': 'Be brief.', 'b': 'Be kind.'}\n"
        "def _prompt(side):\n    return _PROMPTS[side]\n"
        "def target(n, side):\n    return _prompt(side)\n"
    )
    monkeypatch.setattr(linecache, "cache", {})
    cell = {"__name__": "__main__"}
    exec(compiler.compile_cell(code, cell_id="Hbol").body, cell)
    assert "_cell_Hbol_prompt" in cell
    in_cell, in_file = (
        fingerprint(target, params={"side": "a"}, ignore=(), root=Path())
        for target in (cell["target"], load(code)[0].target)
    )
    assert (in_cell.digest, in_cell.manifest) == (in_file.digest, in_file.manifest)
