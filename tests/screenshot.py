"""Makes the README's picture from the quickstart, in real JupyterLab. Run as `python -m tests.screenshot`."""

import tempfile
from pathlib import Path

from tests.demo.test_demo import DEMO, FILES, to_the_verdict
from tests.support.browser import Server, chromium, opened
from tests.support.data import CHECKOUT


def main():
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        server = Server(Path(folder))
        try:
            with opened(server, browser, DEMO / "quickstart.ipynb", files=FILES) as nb:
                nb.page.set_viewport_size({"width": 1050, "height": 3000})
                panel = to_the_verdict(nb)
                box, last = panel.bounding_box(), panel.locator(".oryx-note").first.bounding_box()
                clip = box | {"height": last["y"] + last["height"] + 5 - box["y"]}
                nb.page.screenshot(path=CHECKOUT / "docs/screenshot.png", clip=clip)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
