"""`sweep`: building and running in one call."""

from collections.abc import Callable
from typing import Any

from oryxnb._result.result import EvalResult
from oryxnb._sweep.options import refuse_clashes
from oryxnb._sweep.sweep import Sweep

_OF_RUN = ("limit", "only", "verify")


def sweep(
    target: Callable[..., Any],
    *,
    confirm: bool | None = None,
    reset: bool = False,
    rescore: bool = False,
    **options: Any,
) -> EvalResult:
    """Build a `Sweep` and run it. It takes the arguments of both `Sweep` and `Sweep.run`.

    Example:
        >>> sweep(str.upper, cases=["a", "b"], confirm=False).df["output"].tolist()
        ['A', 'B']
    """
    given = {"confirm": confirm is not None, "reset": reset, "rescore": rescore}
    how = {name: options.pop(name) for name in _OF_RUN if name in options}
    refuse_clashes(target, [*(name for name in given if given[name]), *how])
    return Sweep(target, **options).run(confirm, reset, rescore, **how)
