"""The demo runs outside the checkout, from a wheel and from a git URL. Dependencies come from this environment."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.data import CHECKOUT

STORY = ("No language model is involved", "Due: 431 calls", "the run spent $0.00", "On the holdout: examples is better")


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    return str(next(source.glob("dist/*.whl")))


def as_git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run("git", *identity, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize(("packaged", "flags"), [(as_wheel, ["--headless"]), (as_git_url, [])])
def test_the_installed_demo_runs(packaged, flags, project):
    source, site, home = project / "source", project / "site", project / "home"
    shutil.copytree(CHECKOUT / "oryxnb", source / "oryxnb", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, source)
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        packaged(source),
    )
    (home / "oryxnb-demo").mkdir(parents=True)
    (home / "oryxnb-demo" / "stand_in.py").write_text("# Edited, or from an earlier release.")
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(site)}}
    printed = run(site / "bin" / "oryxnb", "demo", *flags, **options)
    for told in STORY:
        assert told in printed
    assert (home / "oryxnb-demo" / "quickstart.ipynb").exists()
    assert (home / "oryxnb-demo" / "stand_in.py").read_text().startswith("# Edited")
    shown = "import oryxnb as ev; ev.Metric('m', 'c')._repr_mimebundle_(); print(ev.__file__)"
    assert run(sys.executable, "-c", shown, **options).startswith(str(site))
    assert (site / "oryxnb" / "py.typed").exists()
