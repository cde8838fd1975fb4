"""Picks the view for an object. Each view module registers itself with `@view.register`."""

from functools import singledispatch
from typing import Any

import ipywidgets

from oryxnb._core.errors import ArgumentError
from oryxnb._widgets.pane import Pane
from oryxnb._widgets.root import Root


@singledispatch
def view(obj: object) -> Pane:
    """Build the pane that shows `obj`."""
    raise ArgumentError(f"widget() takes a Sweep, result, Metric, viewer or annotator, not {type(obj).__name__}.")


def widget(obj: object) -> Root:
    """A new widget that shows `obj`."""
    return Root(view(obj))


def reference(widget: ipywidgets.Widget) -> dict[str, Any]:
    """The part of a mime bundle that points a front end at a live widget."""
    pointer = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": pointer}
