"""`oryxnb demo`."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from oryxnb._cli.exits import exit_codes
from oryxnb._core.errors import SetupError
from oryxnb._demo import triage
from oryxnb._ui.terminal import say, stdin_is_terminal


def demo(
    headless: Annotated[bool, typer.Option("--headless", help="Print the bill and verdict here instead.")] = False,
) -> None:
    """Open the quickstart notebook in JupyterLab. It needs no key and no network."""
    with exit_codes():
        notebook = triage.copy_to(Path("oryxnb-demo").resolve())
        if headless or not stdin_is_terminal():
            # A fresh copy, so that the notebook still opens with its calls due, and edits to its files do not matter.
            with TemporaryDirectory(prefix="oryxnb-demo-", ignore_cleanup_errors=True) as folder:
                os.environ["ORYXNB_STORE"] = str(Path(folder, ".oryxnb"))
                for step in triage.walkthrough(triage.copy_to(Path(folder)).parent):
                    say(f"{step}\n", to=sys.stdout)
            say(f"At a terminal, `oryxnb demo` opens the same sweep in JupyterLab: {notebook}", to=sys.stdout)
            return
        if find_spec("jupyterlab") is None:
            raise SetupError("JupyterLab is not installed. Install oryxnb's `lab` extra, or use --headless.")
    command = [sys.executable, "-m", "jupyterlab", notebook.name]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")
    with subprocess.Popen(command, cwd=notebook.parent) as server:
        while server.returncode is None:
            try:
                server.wait()
            except KeyboardInterrupt:
                continue  # JupyterLab got the same Ctrl-C, and asks whether to shut down.
    raise typer.Exit(server.returncode)
