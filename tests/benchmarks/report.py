"""The size of a report with outputs, and how long Chromium takes to open it from disk.

Run as `python -m tests.benchmarks.report`. Exits with 1 if 1,000 cases of 2 arms with transcripts are not all kept,
or if any report passes 10 MB or takes over 2 seconds to show its first case.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.viewer import sized
from tests.support.browser import chromium


def opening_seconds(browser, path):
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector(".oryx-case")
    seconds = time.perf_counter() - start
    kept = page.locator('[data-action="filter:all"] b').inner_text()
    page.close()
    return seconds, int(kept.replace(",", ""))


def main():
    missed = False
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for cases in (1_000, 10_000):
            result = sized(cases, arms="ab", words=130)
            start = time.process_time()
            path = result.report(Path(folder) / "report.html", outputs=True)
            writing, size = time.process_time() - start, path.stat().st_size
            times, kept = zip(*(opening_seconds(browser, path) for _ in range(3)), strict=True)
            print(
                f"{cases:,} cases: {kept[0]:,} kept, {size / 1e6:.1f} MB, opens in {median(times):.2f} s, "
                f"written in {writing:.1f} s of CPU"
            )
            missed |= size > 10e6 or median(times) > 2 or kept[0] < 1_000
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
