"""Notices when a cell gives a new value to a name whose old value a sweep still holds.

A sweep keeps the judge and the prompt that it was built with. Once their cell has been edited and run, its panel would
pay for the old ones.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_evals.evaluators import Evaluator

from oryxnb._engine.spec.prefer import Prefer
from oryxnb._engine.spec.rubric_judge import RubricJudge
from oryxnb._engine.spec.spec import Spec
from oryxnb._fingerprint import fingerprint
from oryxnb._ui.display import in_kernel

_DEEPEST, _MOST_ITEMS = 3, 100
# A text of this length that is inside another is there because it was put there.
_DISTINCT_TEXT = 20


def _parts(value: Any, depth: int = 0) -> Iterator[Any]:
    """A value and what it is made of."""
    yield value
    if isinstance(value, partial):
        value = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, Evaluator | Prefer | RubricJudge):
        value = vars(value)
    if isinstance(value, dict | list | tuple) and depth < _DEEPEST and len(value) <= _MOST_ITEMS:
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _parts(item, depth + 1)


def _is_common(value: Any) -> bool:
    """Whether unrelated names can have this very object, as Python shares numbers and short texts."""
    if isinstance(value, str):
        return len(value) < _DISTINCT_TEXT
    return isinstance(value, int | float | None) or (isinstance(value, tuple) and not value)


def _names_in(cell: str) -> tuple[set[str], set[str]]:
    """The names that a cell reads and those that it sets, outside its functions and classes."""
    read, assigned, nodes = set[str](), set[str](), list[ast.AST]()
    with suppress(SyntaxError):
        nodes.append(ast.parse(cell))
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else assigned).add(node.id)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
            nodes += ast.iter_child_nodes(node)
    return read, assigned


class NotebookNames:
    """The names, set by other cells, for what a sweep calls and for the arguments of its arms."""

    def __init__(self, spec: Spec) -> None:
        self._fingerprint = partial(fingerprint, params={}, ignore=spec.ignore, root=spec.root)
        self._namespace: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        if not in_kernel():
            return
        given = [each for target in spec.targets for each in (target.function, *target.params.values())]
        given += [*(slot.subject for slot in spec.distinct_slots), *spec.preferences]
        held = {id(part): part for value in given for part in _parts(value)}
        texts = [part for part in held.values() if isinstance(part, str)]
        shell = sys.modules["IPython"].get_ipython()
        read, assigned = _names_in(shell.history_manager.input_hist_parsed[-1])

        def is_held(name: str, part: Any) -> bool:
            if _is_common(part):
                return name in read and id(part) in held and not isinstance(part, bool | None)
            return id(part) in held or (isinstance(part, str) and any(part in text for text in texts))

        self._namespace = shell.user_ns
        for name, value in list(self._namespace.items()):
            is_users = not name.startswith("_") and name not in shell.user_ns_hidden
            if is_users and name not in assigned and any(is_held(name, part) for part in _parts(value)):
                # The sweep has only the items of such a list or dict, and would not see one replaced.
                is_source = type(value) in (dict, list) and id(value) not in held
                self._values[name] = value.copy() if is_source else value

    def rebound(self) -> str | None:
        """A name whose value is no longer what the sweep was built from."""
        for name, old in self._values.items():
            new = self._namespace.get(name, old)
            if new is not old and self._fingerprint(new).digest != self._fingerprint(old).digest:
                return name
        return None
