import subprocess
from pathlib import Path

import pytest

import oryxnb as ev
from tests.support.sweeps import numbers

OLD = b"old\r\n\xff no newline"


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture(autouse=True)
def repo(project):
    git("init", "-b", "main")
    Path("prompts").mkdir()
    Path("prompts/system.md").write_bytes(OLD)
    Path("prompts/gone é.md").write_text("since deleted")
    git("add", ".")
    git("commit", "-m", "First")
    Path("prompts/system.md").write_text("new")
    Path("prompts/gone é.md").unlink()
    Path("prompts/added.md").write_text("newer")


def read(n, prompts):
    return (prompts.dir() / "system.md").read_bytes()


def test_git_tree_is_byte_exact_and_restores_deleted_files():
    folder = ev.git_tree("main", ["prompts"], dest="out", expect_absent=["prompts/added.md"])
    assert {file.name: file.read_bytes() for file in (folder / "prompts").iterdir()} == {
        "system.md": OLD,
        "gone é.md": b"since deleted",
    }
    assert ev.git_sha("main") == git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"paths": ["prompts/added.md"]}, "list it in expect_absent"),
        ({"expect_absent": ["prompts/system.md"]}, "expect_absent lists it"),
        ({"ref": "nowhere"}, "names no commit"),
        ({"ref": "--output=written"}, "not a git ref"),
        ({"paths": ["../outside"]}, "no '..'"),
        ({"dest": "."}, "would be overwritten"),
    ],
)
def test_git_tree_refuses_and_changes_nothing(arguments, message):
    before = git("status", "--porcelain")
    with pytest.raises(ev.BaselineError, match=message):
        ev.git_tree(**{"ref": "main", "paths": ["prompts"]} | arguments)
    assert git("status", "--porcelain") == before


def test_nothing_is_written_through_a_link_in_the_destination():
    for folder in ("out", "elsewhere"):
        Path(folder).mkdir()
    Path("out/prompts").symlink_to("../elsewhere")
    with pytest.raises(ev.BaselineError, match="outside"):
        ev.git_tree("main", ["prompts"], dest="out")
    assert list(Path("elsewhere").iterdir()) == []


def test_working_files_are_keyed_on_content_and_a_ref_on_its_commit():
    arms = [ev.PromptArm(ref, paths=["prompts"], subdir="prompts") for ref in ("main", None)]
    sweep = ev.Sweep(read, cases=numbers(1), prompts=arms)
    assert sweep.arms == ["main", "working files"]
    assert sweep.run(confirm=False).df["output"].tolist() == [OLD, b"new"]
    assert sweep.plan().untracked == ()
    Path("prompts/added.md").write_text("edited")
    assert [line.new for line in sweep.plan().arms] == [0, 1]
    sweep.run(confirm=False)
    git("commit", "-am", "Second")
    assert [line.new for line in sweep.plan().arms] == [1, 0]
    assert sweep.run(confirm=False).df["output"].tolist() == [b"new", b"new"]


@pytest.mark.parametrize("options", [{}, {"globs": ["nothing/*.md"]}])
def test_a_prompt_arm_with_no_key_is_refused(options):
    with pytest.raises(ev.BaselineError):
        ev.PromptArm(**options)


def test_variants_are_axis_values_and_raise_when_their_anchor_is_gone():
    variants = [ev.Variant("briefly", "fully"), ev.Variant("gone", "x")]
    df = ev.sweep(lambda n, edit: edit("Answer briefly."), cases=numbers(1), edit=variants, confirm=False).df
    assert df["output"][0] == "Answer fully."
    assert df["error"][1].startswith("VariantError: The text 'gone' is not in the prompt")
