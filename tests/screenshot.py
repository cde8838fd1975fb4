"""Makes the README's picture from the quickstart, in real JupyterLab. Run as `python -m tests.screenshot`."""

import tempfile
from base64 import b64encode
from pathlib import Path

from tests.demo.test_demo import DEMO, FILES, to_the_bill, to_the_verdict
from tests.support.browser import Server, chromium, opened
from tests.support.data import CHECKOUT

STYLE = """<style>
main { width: fit-content; font: bold 14px sans-serif; color: #616161 }
p { margin: 0; padding: 10px 0 5px }
img { display: block; border-block: 1px solid #e0e0e0 }
</style>"""


def picture(page, panel, top, bottom):
    """Return an image of the panel between two heights on the page."""
    image = page.screenshot(clip=panel.bounding_box() | {"y": top, "height": bottom - top})
    return f'<img src="data:image/png;base64,{b64encode(image).decode()}">'


def top_of(locator):
    return locator.first.bounding_box()["y"]


def main():
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        server = Server(Path(folder))
        try:
            with opened(server, browser, DEMO / "quickstart.ipynb", files=FILES) as nb:
                page = nb.page
                page.set_viewport_size({"width": 1050, "height": 3000})
                panel = to_the_bill(nb)
                page.mouse.move(0, 0)
                bill = picture(page, panel, top_of(panel) + 8, top_of(panel.locator(".oryx-actions")) + 40)
                to_the_verdict(panel)
                third_chart = panel.locator("svg.marks").get_by_text("cost of a ticket, per")
                verdict = picture(page, panel, top_of(panel.locator(".oryx-conclusion")) - 12, top_of(third_chart) - 4)
            page = browser.new_page()
            page.set_content(f"{STYLE}<main><p>Before you spend</p>{bill}<p>After the run</p>{verdict}</main>")
            page.locator("main").screenshot(path=CHECKOUT / "docs/screenshot.png")
        finally:
            server.stop()


if __name__ == "__main__":
    main()
