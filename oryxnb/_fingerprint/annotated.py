"""A function's or a class's annotations, read alike on every Python."""

import inspect
import re
import sys
from types import FunctionType
from typing import Any, ForwardRef

# From Python 3.14, the function that makes a class's annotations is among its members.
MADE_BY_PYTHON = frozenset({"__annotate__", "__annotate_func__"})


def _annotations(owner: type | FunctionType) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        # A name that is imported only for type checkers counts as the text that earlier Pythons need there.
        found = get_annotations(owner, format=Format.FORWARDREF)
        return {name: each.__forward_arg__ if isinstance(each, ForwardRef) else each for name, each in found.items()}
    else:  # noqa: RET505  A type checker skips one branch.
        return dict(inspect.get_annotations(owner))


def with_classes(owner: type | FunctionType) -> dict[str, Any]:
    """The annotations, with the classes that those given as text name."""
    namespace = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    found = _annotations(owner)
    for name, annotation in found.items():
        if isinstance(annotation, str):
            named = [namespace.get(word) for word in re.findall(r"\w+", annotation)]
            found[name] = (annotation, *(each for each in named if isinstance(each, type)))
    return found
