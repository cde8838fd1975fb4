"""The caches in the user's code. Their content is no part of a key, so a run empties those that it can."""

import functools
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import jinja2


class Cache(NamedTuple):
    """One cache. One that cannot be cleared keeps its code from being fully read.

    Attributes:
        code: What is running while it is filled, on one of these `lines`.
        hits: How often it has answered, where it counts that.
    """

    label: str
    code: CodeType
    clear: Callable[[], Any] | None = None
    hits: Callable[[], int] | None = None
    lines: range = range(sys.maxsize)
    is_empty: bool = False


def of_function(function: "functools._lru_cache_wrapper[Any]", code: CodeType, label: str) -> Cache:
    return Cache(label, code, function.cache_clear, lambda: function.cache_info().hits)


def of_templates(environment: jinja2.Environment | None = None) -> Cache:
    """The templates that a Jinja environment has loaded. One that the code builds for itself starts empty."""
    kept = environment.cache if environment and environment.cache is not None else {}
    return Cache("jinja2", jinja2.BaseLoader.load.__code__, kept.clear)
