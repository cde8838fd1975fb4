import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.support.browser import free_port


def test_at_a_terminal_the_demo_opens_jupyterlab_on_its_notebook(project):
    browser = project / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > "$0.tmp" && mv "$0.tmp" "$0.opened"\n')
    browser.chmod(0o755)
    env = os.environ | {"BROWSER": str(browser), "JUPYTER_PORT": str(free_port())}
    env |= {f"JUPYTER_{kind}_DIR": str(project / kind) for kind in ("CONFIG", "RUNTIME")}
    master, slave = pty.openpty()
    command = [sys.executable, "-m", "oryxnb", "demo"]
    with subprocess.Popen(command, stdin=slave, stderr=subprocess.DEVNULL, env=env, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 120
            while not Path("browser.opened").exists():
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            redirect = Path(Path("browser.opened").read_text().strip().removeprefix("file://")).read_text()
        finally:
            os.killpg(process.pid, signal.SIGTERM)
    os.close(master)
    os.close(slave)
    assert "/lab/tree/quickstart.ipynb" in redirect
