"""The demo runs outside the checkout, from a wheel, and a git URL installs the same files.

Dependencies come from this environment.
"""

import os
import shutil
import subprocess
import sys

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


def install(packaged, project):
    source, site = project / "source", project / "site"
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
    return site


def files_in(site):
    return {path.relative_to(site) for path in site.glob("oryxnb/**/*") if "__pycache__" not in path.parts}


def test_the_installed_demo_runs(project):
    site, home = install(as_wheel, project / "wheel"), project / "home"
    assert files_in(install(as_git_url, project / "git")) == files_in(site)
    (home / "oryxnb-demo").mkdir(parents=True)
    (home / "oryxnb-demo" / "stand_in.py").write_text("# Edited, or from an earlier release.")
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(site)}}
    printed = run(site / "bin" / "oryxnb", "demo", "--headless", **options)
    for told in STORY:
        assert told in printed
    assert (home / "oryxnb-demo" / "quickstart.ipynb").exists()
    assert (home / "oryxnb-demo" / "stand_in.py").read_text().startswith("# Edited")
    shown = "import oryxnb as ev; ev.Metric('m', 'c')._repr_mimebundle_(); print(ev.__file__)"
    assert run(sys.executable, "-c", shown, **options).startswith(str(site))
    assert (site / "oryxnb" / "py.typed").exists()
