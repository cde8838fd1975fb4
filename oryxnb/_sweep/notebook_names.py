"""Detects when a cell rebinds a name whose old value a sweep still uses.

A sweep keeps the judge and the prompt that it was built with. After their cell is edited and run, the sweep's panel
would otherwise pay for the old versions.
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

_MAX_DEPTH, _MAX_ITEMS = 3, 100
# A string at least this long is unlikely to appear inside another by coincidence.
_MIN_DISTINCT_CHARS = 20


def _parts(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield a value and, recursively, the values that it contains."""
    yield value
    if isinstance(value, partial):
        value = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, Evaluator | Prefer | RubricJudge):
        value = vars(value)
    if isinstance(value, dict | list | tuple) and depth < _MAX_DEPTH and len(value) <= _MAX_ITEMS:
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _parts(item, depth + 1)


def _may_be_interned(value: Any) -> bool:
    """Return whether unrelated names can refer to this same object, as with numbers and short strings."""
    if isinstance(value, str):
        return len(value) < _MIN_DISTINCT_CHARS
    return isinstance(value, int | float | None) or (isinstance(value, tuple) and not value)


def _names_in(cell: str) -> tuple[set[str], set[str]]:
    """Return the names that a cell reads and the names that it assigns, outside its functions and classes."""
    read, assigned, nodes = set[str](), set[str](), list[ast.AST]()
    with suppress(SyntaxError):
        nodes.append(ast.parse(cell))
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Name):
            names = read if isinstance(node.ctx, ast.Load) else assigned
            names.add(node.id)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
            nodes += ast.iter_child_nodes(node)
    return read, assigned


class NotebookNames:
    """Tracks the variables, assigned in other cells, that hold a sweep's target, evaluators and arm arguments."""

    def __init__(self, spec: Spec) -> None:
        self._fingerprint = partial(fingerprint, params={}, ignore=spec.ignore, root=spec.root)
        self._namespace: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        if not in_kernel():
            return
        sweep_values = [value for target in spec.targets for value in (target.function, *target.params.values())]
        sweep_values += [*(slot.subject for slot in spec.distinct_slots), *spec.preferences]
        parts_by_id = {id(part): part for value in sweep_values for part in _parts(value)}
        texts = [part for part in parts_by_id.values() if isinstance(part, str)]
        shell = sys.modules["IPython"].get_ipython()
        read, assigned = _names_in(shell.history_manager.input_hist_parsed[-1])

        def is_used(name: str, part: Any) -> bool:
            if _may_be_interned(part):
                return name in read and id(part) in parts_by_id and not isinstance(part, bool | None)
            return id(part) in parts_by_id or (isinstance(part, str) and any(part in text for text in texts))

        self._namespace = shell.user_ns
        for name, value in list(self._namespace.items()):
            is_user_variable = not name.startswith("_") and name not in shell.user_ns_hidden
            if is_user_variable and name not in assigned and any(is_used(name, part) for part in _parts(value)):
                # The sweep holds only the items of this list or dict, so a copy is needed to notice one being replaced.
                needs_copy = type(value) in (dict, list) and id(value) not in parts_by_id
                self._values[name] = value.copy() if needs_copy else value

    def rebound_name(self) -> str | None:
        """Return a name whose value has changed since the sweep was built, or None."""
        for name, old in self._values.items():
            new = self._namespace.get(name, old)
            if new is not old and self._fingerprint(new).digest != self._fingerprint(old).digest:
                return name
        return None
