"""Picks the view for an object. Each view module registers itself with `@view.register`."""

from functools import singledispatch
from typing import Any

import ipywidgets

from oryxnb._errors import ArgumentError


@singledispatch
def view(obj: object) -> ipywidgets.Widget:
    """Build the widget that shows `obj`."""
    raise ArgumentError(f"widget() takes a Sweep, result, Metric, viewer or annotator, not {type(obj).__name__}.")


def reference(widget: ipywidgets.Widget) -> dict[str, Any]:
    """The part of a mime bundle that points a front end at a live widget."""
    pointer = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": pointer}
