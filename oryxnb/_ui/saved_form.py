"""Shows an object in a cell, together with the form that the notebook's file keeps of it.

Given a widget and HTML in one output, JupyterLab picks the widget even when its kernel is long gone. So they are two
outputs: the saved form, which the live widget hides, and the widget, which the saved form hides unless it is live.
"""

import datetime as dt
import threading
from contextvars import copy_context
from time import monotonic, sleep

from IPython.display import DisplayHandle, display

from oryxnb._ui.charts.svg import drawing_at
from oryxnb._ui.display import Displayable, front_end, static_bundle
from oryxnb._ui.jinja import render_html
from oryxnb._ui.pane import view
from oryxnb._ui.root import Root, reference
from oryxnb._ui.style import ROOT_CLASSES

_QUIET_S, _LONGEST_WAIT_S = 0.4, 3.0
_NOT_SAVED = "This view could not be saved."


class SavedForm:
    """An output of static HTML, which follows a widget as it changes."""

    def __init__(self, shown: Displayable, root: Root) -> None:
        self._shown, self._root = shown, root
        self._output = DisplayHandle()
        self._written: dict[str, str] | None = None
        self._version, self._changed_at, self._waiting = 0, 0.0, threading.Lock()
        self._output.display({"text/plain": ""}, raw=True)
        root.on_change.append(self._changed)

    def write(self) -> None:
        with self._root.handling, drawing_at(self._root.width):
            try:
                bundle = static_bundle(self._shown)
            except Exception:  # The live view shows the error. The last form must not pass for this one.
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
        """Drawing a chart again at every key would slow the person who is labelling."""
        latest = monotonic() + _LONGEST_WAIT_S
        while (left := min(self._changed_at + _QUIET_S, latest) - monotonic()) > 0:
            sleep(left)
        self._waiting.release()
        self.write()


def show(shown: Displayable) -> None:
    root = Root(view(shown))
    # Voila keeps no file.
    saved = SavedForm(shown, root) if front_end() == "jupyter" else None
    display(reference(root) | {"text/plain": ""}, raw=True)
    if saved:
        saved.write()  # Last, so that the widget does not wait for a chart.
