"""Notices when a cell gives a new value to a name whose old value a sweep still holds.

A sweep keeps the judge and the prompt that it was built with. Once their cell has been edited and run, its panel would
pay for the old ones.
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic_evals.evaluators import Evaluator

from oryxnb._core.display import in_kernel
from oryxnb._engine.plan.prefer import Prefer
from oryxnb._engine.plan.rubric_judge import RubricJudge
from oryxnb._engine.plan.spec import Spec
from oryxnb._fingerprint import fingerprint

_DEEPEST, _MOST_ITEMS = 3, 100
# A text of this length that is inside another is there because it was put there.
_DISTINCT_TEXT = 20


def _parts(value: Any, depth: int = 0) -> Iterator[Any]:
    """A value and what it is made of, but for numbers and the like, which unrelated names share."""
    if isinstance(value, int | float | None) or (isinstance(value, str | tuple) and not value):
        return
    yield value
    if isinstance(value, partial):
        value = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, Evaluator | Prefer | RubricJudge):
        value = vars(value)
    if isinstance(value, dict | list | tuple) and depth < _DEEPEST and len(value) <= _MOST_ITEMS:
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _parts(item, depth + 1)


class NotebookNames:
    """The notebook's names for what a sweep calls, and for the arguments of its arms."""

    def __init__(self, spec: Spec) -> None:
        self._digest = partial(fingerprint, params={}, ignore=spec.ignore, root=spec.root)
        self._namespace: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        if not in_kernel():
            return
        given = [each for target in spec.targets for each in (target.function, *target.params.values())]
        given += [*(slot.subject for slot in spec.distinct_slots), *spec.preferences]
        held = {id(part): part for value in given for part in _parts(value)}
        texts = [part for part in held.values() if isinstance(part, str)]

        def is_held(value: Any) -> bool:
            is_distinct = isinstance(value, str) and len(value) >= _DISTINCT_TEXT
            return id(value) in held or (is_distinct and any(value in text for text in texts))

        shell = sys.modules["IPython"].get_ipython()
        self._namespace = shell.user_ns
        for name, value in list(self._namespace.items()):
            if not name.startswith("_") and name not in shell.user_ns_hidden and any(map(is_held, _parts(value))):
                self._values[name] = value

        def forget_loop_variables(_: object) -> None:
            shell.events.unregister("post_run_cell", forget_loop_variables)
            self._values = {name: old for name, old in self._values.items() if self._namespace.get(name) is old}

        shell.events.register("post_run_cell", forget_loop_variables)

    def rebound(self) -> str | None:
        """A name that has been given a different value since the cell that built the sweep ended."""
        for name, old in self._values.items():
            new = self._namespace.get(name, old)
            if new is not old and self._digest(new).digest != self._digest(old).digest:
                return name
        return None
