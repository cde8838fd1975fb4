"""Notebook views. They hold no logic: state lives in the layers below."""

from importlib import import_module
from pkgutil import iter_modules

from oryxnb._widgets.registry import reference, view

__all__ = ["reference", "view"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")  # Importing a view registers it.
