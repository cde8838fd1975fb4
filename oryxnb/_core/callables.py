"""Inspects a user's function without calling it."""

import inspect
import sys
from functools import partial
from typing import Any


def signature_of(function: Any) -> inspect.Signature:
    """`inspect.signature`, but an annotation may name a type that is imported only for type checkers."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)  # noqa: TID251
    else:  # noqa: RET505  A type checker skips one branch.
        return inspect.signature(function)  # noqa: TID251


def is_async(function: Any) -> bool:
    """Return whether calling `function` only creates a coroutine, so that the call needs no thread."""
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
