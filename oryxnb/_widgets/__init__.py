"""Notebook views. They hold no logic: state lives in the layers below."""

from importlib import import_module
from pkgutil import iter_modules

from oryxnb._widgets.registry import reference, view, widget
from oryxnb._widgets.saved_form import show

__all__ = ["reference", "show", "view", "widget"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")  # Importing a view registers it.
