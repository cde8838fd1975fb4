"""Reads a function's or a class's annotations in the same way on every Python version."""

import inspect
import re
import sys
from types import FunctionType
from typing import Any, ForwardRef

# From Python 3.14, the function that makes a class's annotations is among its members.
GENERATED_MEMBERS = frozenset({"__annotate__", "__annotate_func__"})


def _annotations(owner: type | FunctionType) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        # A name imported only for type checkers is read as the string that earlier Pythons need in its place.
        hints = get_annotations(owner, format=Format.FORWARDREF)
        return {name: hint.__forward_arg__ if isinstance(hint, ForwardRef) else hint for name, hint in hints.items()}
    else:  # noqa: RET505  A type checker skips one branch.
        return dict(inspect.get_annotations(owner))


def annotations_with_classes(owner: type | FunctionType) -> dict[str, Any]:
    """Return the annotations. Each string annotation is paired with the classes that it names."""
    namespace = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    annotations = _annotations(owner)
    for name, annotation in annotations.items():
        if isinstance(annotation, str):
            candidates = [namespace.get(word) for word in re.findall(r"\w+", annotation)]
            annotations[name] = (annotation, *(value for value in candidates if isinstance(value, type)))
    return annotations
