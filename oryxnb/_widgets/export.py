"""The Export tab."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from oryxnb._errors import SetupError
from oryxnb._render.jinja import sendable
from oryxnb._result import EvalResult


class Export(anywidget.AnyWidget):
    """Saves into `results/`, and offers the file as a download, since the kernel may be on another machine."""

    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    markdown = traitlets.Unicode().tag(sync=True)

    def __init__(self, result: EvalResult) -> None:
        try:
            markdown = result.verdict().to_markdown()
        except SetupError:
            markdown = ""
        super().__init__(markdown=markdown)
        self._writers: dict[str, Callable[[], Path]] = {
            "markdown": result.report,
            "HTML": lambda: result.report(result._free_path(".html")),
            "CSV": result.to_csv,
            "parquet": result.save,
        }
        self._saved: Path | None = None
        self.on_msg(self._answer)

    def _answer(self, _: Any, request: dict[str, str], __: Any) -> None:
        reply = {"view": request["view"]}
        try:
            if "save" in request:
                self._saved = self._writers[request["save"]]().resolve()
                self.send(reply | {"status": sendable(f"Saved to {self._saved}"), "saved": True})
            elif self._saved:
                self.send(reply | {"download": self._saved.name}, [self._saved.read_bytes()])
        except Exception as error:
            self.send(reply | {"status": sendable(f"That did not work: {error}")})
