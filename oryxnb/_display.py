"""How objects reach a notebook. Holds the package's one upward import."""

import sys
from types import ModuleType
from typing import Any


def _views() -> ModuleType:
    from oryxnb import _widgets

    return _widgets


def front_end_attached() -> bool:
    """Whether this is a kernel that a person is looking at, unlike a script or papermill."""
    kernel = _kernel()
    # Front ends offer stdin with each request; nbclient and papermill do not.
    return kernel is not None and bool(getattr(kernel, "_allow_stdin", True))


def in_kernel() -> bool:
    """Whether this process is a Jupyter kernel."""
    return _kernel() is not None


def _kernel() -> Any:
    ipython = sys.modules.get("IPython")
    return getattr(ipython.get_ipython(), "kernel", None) if ipython else None


class Displayable:
    """Shows as a widget in a live notebook, and as static HTML or text everywhere else."""

    def _static_html(self) -> str:
        raise NotImplementedError

    def _plain(self) -> str:
        return str(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        bundle: dict[str, Any] = {"text/plain": self._plain(), "text/html": self._static_html()}
        # nbconvert would prefer a widget to the HTML, and then fetch its scripts from a CDN.
        if front_end_attached() or not in_kernel():
            bundle |= _views().reference(widget(self))
        return bundle


def widget(obj: object) -> Any:
    """Return the `ipywidgets.Widget` for a sweep, result, metric or viewer, to place it in a layout."""
    return _views().view(obj)
