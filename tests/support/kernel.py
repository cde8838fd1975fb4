"""A real kernel without a browser."""

import re
from contextlib import contextmanager

from jupyter_client.manager import start_new_kernel


class CellError(Exception):
    def __init__(self, content):
        super().__init__(re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(content["traceback"])))
        self.name, self.traceback = content["ename"], content["traceback"]


class Kernel:
    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(cwd=str(folder), startup_timeout=120)
        self.displays = []

    def run(self, source, *, attended=True):
        """Run a cell and return what it printed. Its rich outputs are left in `displays`."""
        printed, self.displays = [], []

        def collect(message):
            if message["msg_type"] == "stream" and message["content"]["name"] == "stdout":
                printed.append(message["content"]["text"])
            elif message["msg_type"] in ("display_data", "execute_result"):
                self.displays.append(message["content"]["data"])

        reply = self.client.execute_interactive(
            source, output_hook=collect, allow_stdin=attended, stop_on_error=False, timeout=180
        )
        if reply["content"]["status"] == "error":
            raise CellError(reply["content"])
        return "".join(printed).strip()

    def stop(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@contextmanager
def kernel(folder):
    running = Kernel(folder)
    try:
        yield running
    finally:
        running.stop()
