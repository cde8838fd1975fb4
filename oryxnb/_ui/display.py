"""How objects reach a notebook. anywidget is slow to import, so it is imported only when a widget is shown."""

import os
import sys
from typing import Any, Literal

from oryxnb._ui.pane import view

FrontEnd = Literal["jupyter", "voila", "marimo"]


def _kernel() -> Any:
    ipython = sys.modules.get("IPython")
    return getattr(ipython.get_ipython(), "kernel", None) if ipython else None


def front_end() -> FrontEnd | None:
    """What a person is looking at this process through. None in a script, or under papermill."""
    if (marimo := sys.modules.get("marimo")) and marimo.running_in_notebook():
        return "marimo"
    if (kernel := _kernel()) is None:
        return None
    # Front ends offer stdin with each request; nbclient and papermill do not, and Voila runs its cells as they do.
    if getattr(kernel, "_allow_stdin", True):
        return "jupyter"
    return "voila" if os.environ.get("SERVER_SOFTWARE", "").startswith("voila") else None


def in_kernel() -> bool:
    """Whether this process is a Jupyter kernel."""
    return _kernel() is not None


class Displayable:
    """Shows as a widget in a live notebook, and as static HTML or text everywhere else."""

    def _static_html(self) -> str:
        raise NotImplementedError

    def _plain(self) -> str:
        return str(self)

    def _displayed(self) -> "Displayable":
        """What is shown for this object."""
        return self

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        shown = self._displayed()
        bundle: dict[str, Any] = static_bundle(shown)
        # nbconvert would prefer a widget to the HTML, and then fetch its scripts from a CDN.
        if front_end() or not in_kernel():
            from oryxnb._ui.root import reference

            bundle |= reference(widget(shown))
        return bundle

    def _ipython_display_(self) -> None:
        if front_end() is None:
            raise NotImplementedError  # IPython then asks for the bundle.
        show(self)

    def _display_(self) -> Any:
        """marimo's hook."""
        return widget(self)


def static_bundle(shown: Displayable) -> dict[str, str]:
    """The forms that need no kernel."""
    return {"text/plain": shown._plain(), "text/html": shown._static_html()}


def show(obj: Displayable) -> None:
    """Show an object in the current cell of Jupyter or Voila."""
    from oryxnb._ui import saved_form

    saved_form.show(obj._displayed())


def widget(obj: object) -> Any:
    """The `ipywidgets.Widget` of something that oryxnb shows, to place it in a layout.

    Args:
        obj: A sweep, result, metric, viewer or annotator.

    Example:
        >>> import ipywidgets
        >>> from oryxnb import Metric
        >>> tabs = ipywidgets.Tab([widget(Metric("accuracy", "correct"))], titles=["Metric"])
    """
    from oryxnb._ui.root import Root

    return Root(view(obj._displayed() if isinstance(obj, Displayable) else obj))
