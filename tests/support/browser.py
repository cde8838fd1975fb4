"""A real browser against a real Jupyter server, with every request off loopback refused.

Set ORYXNB_SCREENSHOTS to a folder to keep the pictures that `Notebook.screenshot` takes.
"""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import pytest

PANEL = "window.jupyterapp.shell.currentWidget"
OFF_LOOPBACK = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
VIEWPORT = {"width": 1400, "height": 1500}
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
            # The page would otherwise have the server run yarn, to see whether JupyterLab needs building.
            '--ServerApp.tornado_settings={"page_config_data": {"buildCheck": False, "buildAvailable": False}}',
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
        self.area(index).locator(".oryx-saved").first.wait_for(state="hidden")
        return self.output(index)

    def start(self, index):
        """Run one cell, and do not wait for its end."""
        self.page.evaluate(f"{PANEL}.content.activeCellIndex = {index}")
        self.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")

    def run_all(self):
        self.command("notebook:run-all-cells")

    def edit(self, index, source):
        self.page.evaluate(f"s => {PANEL}.content.widgets[{index}].model.sharedModel.setSource(s)", source)

    def output(self, index):
        """A cell's live widget, without the saved form that it hides; or else all of its output."""
        return self.area(index).or_(self.area(index).locator(".oryx-live")).last

    def area(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea").first

    def restart(self, *, clear=True):
        self.page.evaluate(f"async () => {{ await {PANEL}.sessionContext.restartKernel() }}")
        if clear:
            self.command("notebook:clear-all-cell-outputs")
        self.wait_idle()

    def shut_down(self):
        self.page.evaluate(f"async () => {{ await {PANEL}.sessionContext.shutdown() }}")

    def close(self):
        self.page.evaluate(f"{PANEL}.context.model.dirty = false; {PANEL}.dispose()")

    def reopen(self, name="test.ipynb"):
        """Open a file of this folder as it is on disk, with no kernel."""
        self.close()
        path, no_kernel = f"{self.folder.name}/{name}", {"shouldStart": False}
        self.command("docmanager:open", path=path, factory="Notebook", kernelPreference=no_kernel)
        self.page.wait_for_function(f"{PANEL}?.context?.isReady")

    def reload(self):
        """Reload the page, with the kernel left running."""
        self.page.wait_for_timeout(1500)  # JupyterLab notes its open files a moment after they change.
        self.page.reload()
        self.wait_idle()

    def saved_html(self, index, text):
        """Save until the file's form of a cell has this text, since that follows the widget by a moment."""
        for _ in range(100):
            html = self.save().cells[index].outputs[0].data.get("text/html", "")
            if text in html or text in re.sub("</?b\\b[^>]*>", "", html):
                return html
            self.page.wait_for_timeout(300)
        raise AssertionError(f"{text!r} was never saved")

    def save(self):
        """Save the notebook and return it as it is on disk."""
        self.page.evaluate(f"async () => {{ await {PANEL}.context.save() }}")
        return nbformat.read(self.folder / "test.ipynb", 4)

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def screenshot(self, name, locator, narrow=700):
        """Keep pictures in both themes, wide and narrow, if ORYXNB_SCREENSHOTS asks for them."""
        if not (folder := os.environ.get("ORYXNB_SCREENSHOTS")):
            return
        for theme, width in (("Dark", narrow), ("Light", 1400)):
            self.page.set_viewport_size({"width": width, "height": 1500})
            self.theme(theme)
            self.page.wait_for_timeout(2500)  # The kernel draws the charts again at this width.
            locator.screenshot(path=Path(folder) / f"{name}-{theme.lower()}.png")


def _installed(*names):
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def _launched(kind, **options):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=int(os.environ.get("ORYXNB_PATIENCE_MS", 60_000)))
    with sync_playwright() as playwright:
        browser = playwright[kind].launch(**options)
        yield browser
        browser.close()


def chromium():
    """The system's Chromium, or else Playwright's."""
    path = os.environ.get("ORYXNB_CHROMIUM") or _installed("chromium", "chromium-browser", "google-chrome")
    return _launched("chromium", executable_path=path, args=["--disable-quic", "--disable-gpu"])


def firefox():
    """The system's Firefox, which Playwright drives over WebDriver BiDi, or else Playwright's."""
    path = _installed("firefox", "firefox-esr")
    # With no names to look up, Firefox cannot fetch its own updates and block lists.
    offline = {"network.dns.disabled": True}
    return _launched("firefox", channel=path and "moz-firefox", executable_path=path, firefox_user_prefs=offline)


@contextmanager
def offline_page(browser, *, hosts_own=None):
    """A page, and the list of what went wrong in it: requests off loopback, and errors in our own scripts.

    A request whose URL has the text `hosts_own` is the front end's. It is refused too, but is no fault of ours.
    """
    blocked = []

    def note(text, where):
        # anywidget loads a widget's script from a blob, and a report is a file.
        if "blob:" in where or "file:" in where or "anywidget" in text:
            blocked.append(f"{text} {where}")

    def refuse(route):
        if not (hosts_own and hosts_own in route.request.url):
            blocked.append(route.request.url)
        route.abort()

    clipboard = ["clipboard-read", "clipboard-write"] if browser.browser_type.name == "chromium" else []
    context = browser.new_context(viewport=VIEWPORT, permissions=clipboard)
    context.set_default_timeout(90_000)
    context.route(OFF_LOOPBACK, refuse)
    try:
        page = context.new_page()
        page.on("pageerror", lambda error: note(str(error), error.stack or ""))
        page.on("console", lambda said: said.type == "error" and note(said.text, said.text + said.location["url"]))
        yield page, blocked
        assert blocked == []
    finally:
        context.close()


def write_notebook(path, cells):
    document = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    document.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(document, path)


@contextmanager
def _placed(server, cells, files):
    """A new folder with the notebook in it. Its kernels are shut down afterwards."""
    folder = server.root / secrets.token_hex(4)
    folder.mkdir()
    for relative, text in (files or {}).items():
        (folder / relative).write_text(text, encoding="utf-8")
    if isinstance(cells, Path):
        shutil.copy(cells, folder / "test.ipynb")
    else:
        write_notebook(folder / "test.ipynb", cells)
    try:
        yield folder
    finally:
        for session in server.api("sessions"):
            if session["path"].startswith(folder.name):
                server.api(f"sessions/{session['id']}", "DELETE")


@contextmanager
def _jupyterlab(server, browser):
    """A page with JupyterLab on it, and the requests that it was refused."""
    with offline_page(browser) as (page, blocked):
        page.goto(f"{server.url}/lab/workspaces/{secrets.token_hex(4)}?token={server.token}")
        page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
        page.evaluate("jupyterapp.shell.collapseLeft()")
        yield page, blocked


@contextmanager
def _in_jupyterlab(server, page, blocked, cells, files):
    with _placed(server, cells, files) as folder:
        notebook = Notebook(page, folder, blocked)
        page.set_viewport_size(VIEWPORT)
        notebook.command("docmanager:open", path=f"{folder.name}/test.ipynb", factory="Notebook")
        notebook.wait_idle()
        try:
            yield notebook
        finally:
            notebook.close()


@contextmanager
def _in_notebook_7(server, browser, cells, files):
    with _placed(server, cells, files) as folder, offline_page(browser) as (page, blocked):
        page.goto(f"{server.url}/notebooks/{folder.name}/test.ipynb?token={server.token}")
        notebook = Notebook(page, folder, blocked)
        notebook.wait_idle()
        yield notebook


@contextmanager
def opened(server, browser, cells, *, files=None):
    """Open a notebook in JupyterLab, given as a list of sources or as a path, in a new folder."""
    with (
        _jupyterlab(server, browser) as (page, blocked),
        _in_jupyterlab(server, page, blocked, cells, files) as notebook,
    ):
        yield notebook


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


@pytest.fixture(scope="module")
def lab(jupyter_server, browser):
    """`with lab([cell, ...]) as nb:` opens a notebook, and fails on a request off loopback or an error in our script.

    Loading JupyterLab costs as much as a test does, so a module's notebooks share one page. Each has its own kernel.
    """
    with _jupyterlab(jupyter_server, browser) as (page, blocked):

        @contextmanager
        def open_notebook(cells, *, files=None, app="lab"):
            if app == "lab":
                opening = _in_jupyterlab(jupyter_server, page, blocked, cells, files)
            else:
                opening = _in_notebook_7(jupyter_server, browser, cells, files)
            with opening as notebook:
                yield notebook
                assert notebook.blocked == []

        yield open_notebook
