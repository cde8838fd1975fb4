"""Notifies views that the data which they show has changed."""

from collections.abc import Callable
from weakref import WeakMethod


class Signal:
    """Calls the connected methods. It references them weakly, so it keeps no view alive."""

    def __init__(self) -> None:
        self._listeners: list[WeakMethod[Callable[[], None]]] = []

    def connect(self, method: Callable[[], None]) -> None:
        self._listeners = [*(listener for listener in self._listeners if listener()), WeakMethod(method)]

    def send(self) -> None:
        for listener in self._listeners:
            if method := listener():
                method()


# Any result in this process may show a label or a tag, whichever result it was written through.
LABELS_WRITTEN = Signal()
