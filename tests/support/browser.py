"""Real Chromium against a real Jupyter server, with every request off loopback refused.

Set ORYXNB_SCREENSHOTS to a folder to keep the pictures that `Notebook.screenshot` takes.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlparse

import nbformat
import pytest

PANEL = "window.jupyterapp.shell.currentWidget"
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """One Jupyter server, which serves both JupyterLab and Notebook 7."""

    def __init__(self, folder):
        self.root, self.token = folder / "root", secrets.token_hex(8)
        self.root.mkdir()
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        for plugin, values in SETTINGS.items():
            path = folder / "settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        env = os.environ | {
            "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
            "JUPYTER_CONFIG_DIR": str(folder / "config"),
            "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
            "IPYTHONDIR": str(folder / "ipython"),
        }
        options = [
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            f"--port={port}",
            f"--IdentityProvider.token={self.token}",
            f"--ServerApp.root_dir={self.root}",
            "--LabApp.expose_app_in_browser=True",
            "--JupyterNotebookApp.expose_app_in_browser=True",
            "--LabApp.extension_manager=readonly",
            "--LabApp.news_url=",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            '--ServerApp.jpserver_extensions={"jupyter_lsp": False}',
        ]
        with (folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options], env=env, stdout=log, stderr=log
            )
        for _ in range(600):
            with suppress(OSError):
                self.api("status")
                return
            time.sleep(0.2)
        raise RuntimeError((folder / "server.log").read_text())

    def api(self, path, method="GET"):
        request = urllib.request.Request(f"{self.url}/api/{path}?token={self.token}", method=method)
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def stop(self):
        self.process.terminate()
        self.process.wait(60)


class Notebook:
    """An open notebook. `page` is Playwright's, and `folder` is the kernel's working directory."""

    def __init__(self, page, folder, blocked):
        self.page, self.folder, self.blocked = page, folder, blocked

    def wait_idle(self):
        self.page.wait_for_function(
            f"window.jupyterapp && {PANEL}?.sessionContext?.session?.kernel?.status === 'idle'"
            f" && {PANEL}.sessionContext.session.kernel.connectionStatus === 'connected'"
        )

    def command(self, name, **args):
        self.page.evaluate("async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, args])

    def run(self, index):
        """Run one cell to its end and return a locator of its output."""
        self.page.evaluate(f"{PANEL}.content.activeCellIndex = {index}")
        self.command("notebook:run-cell")
        return self.output(index)

    def run_all(self):
        self.command("notebook:run-all-cells")

    def edit(self, index, source):
        self.page.evaluate(f"s => {PANEL}.content.widgets[{index}].model.sharedModel.setSource(s)", source)

    def output(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea").first

    def restart(self):
        self.page.evaluate(f"async () => {{ await {PANEL}.sessionContext.restartKernel() }}")
        self.command("notebook:clear-all-cell-outputs")
        self.wait_idle()

    def save(self):
        """Save the notebook and return it as it is on disk."""
        self.page.evaluate(f"async () => {{ await {PANEL}.context.save() }}")
        return nbformat.read(self.folder / "test.ipynb", 4)

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def screenshot(self, name, locator):
        """Keep pictures in both themes, wide and narrow, if ORYXNB_SCREENSHOTS asks for them."""
        if not (folder := os.environ.get("ORYXNB_SCREENSHOTS")):
            return
        for theme, width in (("Dark", 860), ("Light", 1400)):
            self.page.set_viewport_size({"width": width, "height": 1500})
            self.theme(theme)
            locator.screenshot(path=Path(folder) / f"{name}-{theme.lower()}.png")


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("ORYXNB_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield browser
        browser.close()


@contextmanager
def opened(server, browser, cells, *, files=None, app="lab"):
    """Open a notebook, given as a list of sources or as a path, in a new folder."""
    name = secrets.token_hex(4)
    folder = server.root / name
    folder.mkdir()
    for relative, text in (files or {}).items():
        (folder / relative).write_text(text, encoding="utf-8")
    if isinstance(cells, Path):
        document = nbformat.read(cells, 4)
    else:
        document = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        document.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(document, folder / "test.ipynb")

    blocked = []

    def refuse(route):
        blocked.append(route.request.url)
        route.abort()

    context = browser.new_context(
        viewport={"width": 1400, "height": 1500}, permissions=["clipboard-read", "clipboard-write"]
    )
    context.set_default_timeout(90_000)
    context.route(lambda url: urlparse(url).hostname != "127.0.0.1", refuse)
    page = context.new_page()
    place = f"lab/workspaces/{name}/tree" if app == "lab" else "notebooks"
    page.goto(f"{server.url}/{place}/{name}/test.ipynb?token={server.token}")
    notebook = Notebook(page, folder, blocked)
    try:
        notebook.wait_idle()
        if app == "lab":
            page.evaluate("jupyterapp.shell.collapseLeft()")
        yield notebook
    finally:
        context.close()
        for session in server.api("sessions"):
            if session["path"].startswith(name):
                server.api(f"sessions/{session['id']}", "DELETE")


@pytest.fixture(scope="session")
def jupyter_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("jupyter"))
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running on this thread, so it must not outlive a browser module.
    with chromium() as running:
        yield running


@pytest.fixture
def lab(jupyter_server, browser):
    """`with lab([cell, ...]) as nb:` opens a notebook, and fails if the page asked for the network."""

    @contextmanager
    def open_notebook(cells, **options):
        with opened(jupyter_server, browser, cells, **options) as notebook:
            yield notebook
            assert notebook.blocked == []

    return open_notebook
