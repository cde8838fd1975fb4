"""Makes the README's picture from the quickstart, in real JupyterLab. Run as `python -m tests.screenshot`."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.test_panel import DEMO, button
from tests.support.browser import Server, chromium, opened
from tests.support.data import CHECKOUT


def main():
    files = {name: (DEMO / name).read_text("utf-8") for name in ("tickets.csv", "programs.py")}
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        server = Server(Path(folder))
        try:
            with opened(server, browser, DEMO / "quickstart.ipynb", files=files) as nb:
                nb.page.set_viewport_size({"width": 1050, "height": 3000})
                nb.run_all()
                panel = nb.output(5).locator(".oryx-panel")
                button(panel, "Run 288 calls").click()
                expect(panel.locator("svg.marks")).to_be_visible()
                box, last = panel.bounding_box(), panel.locator(".oryx-note").first.bounding_box()
                clip = box | {"height": last["y"] + last["height"] + 5 - box["y"]}
                nb.page.screenshot(path=CHECKOUT / "docs/screenshot.png", clip=clip)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
