"""Keeps Python's cycle collector from walking the whole heap again and again while records pile up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 10_000  # Between collections. Python's own 700 has each record looked at several times.


@contextmanager
def paused() -> Iterator[None]:
    """For work that makes many objects and no cycles. It also decorates a function."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def only_new_objects() -> Iterator[None]:
    """For a run, whose calls make garbage of their own. The imported libraries are most of the heap, and are spared."""
    ours = not gc.get_freeze_count()  # A program that has frozen its heap keeps it so.
    young, *older = gc.get_threshold()
    if ours:
        gc.freeze()
        gc.set_threshold(young and max(young, _YOUNG_OBJECTS), *older)
    try:
        yield
    finally:
        if ours:
            gc.set_threshold(young, *older)
            gc.unfreeze()
