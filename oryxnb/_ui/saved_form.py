"""Shows an object in a cell, together with its saved form: the static HTML that the notebook file keeps.

Given a widget and HTML in one output, JupyterLab picks the widget even when its kernel is long gone. So they are two
outputs: the saved form, which the live widget hides, and the widget, which the saved form hides unless it is live.
"""

import datetime as dt
import threading
from contextvars import copy_context
from time import monotonic, sleep

from IPython.display import DisplayHandle, display

from oryxnb._ui.charts.svg import default_chart_width
from oryxnb._ui.display import Displayable, front_end, static_bundle
from oryxnb._ui.jinja import render_html
from oryxnb._ui.pane import view
from oryxnb._ui.root import Root, reference
from oryxnb._ui.style import ROOT_CLASSES

_QUIET_S, _MAX_WAIT_S = 0.4, 3.0
_NOT_SAVED = "This view could not be saved."


class SavedForm:
    """An output of static HTML, which follows a widget as it changes."""

    def __init__(self, displayable: Displayable, root: Root) -> None:
        self._displayable, self._root = displayable, root
        self._output = DisplayHandle()
        self._written: dict[str, str] | None = None
        self._version = 0
        self._changed_at = 0.0
        self._waiting = threading.Lock()
        self._output.display({"text/plain": ""}, raw=True)
        root.on_change.append(self._changed)

    def write(self) -> None:
        with self._root.handling, default_chart_width(self._root.width):
            try:
                bundle = static_bundle(self._displayable)
            except Exception:  # The live view shows the error. The previous form must not look current.
                bundle = {"text/plain": _NOT_SAVED, "text/html": f"<p>{_NOT_SAVED}</p>"}
            if bundle == self._written:
                return
            self._written, self._version = bundle, self._version + 1
            when = f"{dt.datetime.now().astimezone():%d %b %Y at %H:%M %Z}"
            values = {"id": self._root.key, "version": self._version, "classes": ROOT_CLASSES, "when": when}
            form = bundle | {"text/html": str(render_html("saved_form", body=bundle["text/html"], **values))}
            self._output.update(form, raw=True)
            self._root.saved = {"key": self._root.key, "version": self._version, "bundle": form}

    def _changed(self) -> None:
        self._changed_at = monotonic()
        if self._waiting.acquire(blocking=False):
            threading.Thread(target=copy_context().run, args=[self._write_when_quiet], daemon=True).start()

    def _write_when_quiet(self) -> None:
        """Write once changes pause, since rendering a chart at every key press would slow down labelling."""
        deadline = monotonic() + _MAX_WAIT_S
        while (remaining := min(self._changed_at + _QUIET_S, deadline) - monotonic()) > 0:
            sleep(remaining)
        self._waiting.release()
        self.write()


def show(displayable: Displayable) -> None:
    root = Root(view(displayable))
    # Voila keeps no file.
    saved = SavedForm(displayable, root) if front_end() == "jupyter" else None
    display(reference(root) | {"text/plain": ""}, raw=True)
    if saved:
        saved.write()  # Last, so that the widget does not wait for a chart.
