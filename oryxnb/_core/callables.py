"""What can be told of a user's function without calling it."""

import inspect
from functools import partial
from typing import Any


def is_async(function: Any) -> bool:
    """Whether calling it only makes a coroutine, so that it needs no thread."""
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
