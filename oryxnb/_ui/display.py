"""Displays objects in a notebook. anywidget is slow to import, so it is imported only when a widget is shown."""

import os
import sys
from typing import Any, Literal

from oryxnb._ui.pane import view

FrontEnd = Literal["jupyter", "voila", "marimo"]


def _kernel() -> Any:
    ipython = sys.modules.get("IPython")
    return getattr(ipython.get_ipython(), "kernel", None) if ipython else None


def front_end() -> FrontEnd | None:
    """Return the interactive front end of this process, or None in a script or under papermill."""
    if (marimo := sys.modules.get("marimo")) and marimo.running_in_notebook():
        return "marimo"
    if (kernel := _kernel()) is None:
        return None
    # Front ends offer stdin with each request; nbclient and papermill do not, and Voila runs its cells as they do.
    if getattr(kernel, "_allow_stdin", True):
        return "jupyter"
    return "voila" if os.environ.get("SERVER_SOFTWARE", "").startswith("voila") else None


def in_kernel() -> bool:
    """Return whether this process is a Jupyter kernel."""
    return _kernel() is not None


class Displayable:
    """Shows as a widget in a live notebook, and as static HTML or text everywhere else."""

    def _static_html(self) -> str:
        raise NotImplementedError

    def _plain(self) -> str:
        return str(self)

    def _displayed(self) -> "Displayable":
        """Return the object to display in place of this one."""
        return self

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        displayable = self._displayed()
        bundle: dict[str, Any] = static_bundle(displayable)
        # nbconvert would prefer a widget to the HTML, and then fetch its scripts from a CDN.
        if front_end() or not in_kernel():
            from oryxnb._ui.root import reference

            bundle |= reference(widget(displayable))
        return bundle

    def _ipython_display_(self) -> None:
        if front_end() is None:
            raise NotImplementedError  # IPython then asks for the bundle.
        show(self)

    def _display_(self) -> Any:
        """marimo's hook."""
        return widget(self)


def static_bundle(displayable: Displayable) -> dict[str, str]:
    """Return the text and HTML forms, which need no kernel."""
    return {"text/plain": displayable._plain(), "text/html": displayable._static_html()}


def show(obj: Displayable) -> None:
    """Show an object in the current cell of Jupyter or Voila."""
    from oryxnb._ui import saved_form

    saved_form.show(obj._displayed())


def widget(obj: object) -> Any:
    """Return the `ipywidgets.Widget` for an oryxnb object, to place it in a layout.

    Args:
        obj: A sweep, result, metric, viewer or annotator.

    Example:
        >>> import ipywidgets
        >>> from oryxnb import Metric
        >>> tabs = ipywidgets.Tab([widget(Metric("accuracy", "correct"))], titles=["Metric"])
    """
    from oryxnb._ui.root import Root

    return Root(view(obj._displayed() if isinstance(obj, Displayable) else obj))
