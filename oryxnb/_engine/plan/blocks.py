"""The order of a run that may end early, in which each step has to be an independent draw."""

from typing import Any

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._core.shared_text import SharedText
from oryxnb._core.typed_columns import spread
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._store import keys


def blocks(state: SweepState) -> list[list[int]]:
    """The cases in a seeded order: one to a block or, where they have clusters, a whole cluster to a block."""
    order, values = state.shuffled_cases(), _clusters(state.spec)
    if values is None:
        return [[case] for case in order]
    found: dict[str, list[int]] = {}
    for case in order:
        # Seeded by the cluster's name: by its first case, a large cluster would tend to come first.
        seed = ("case", state.spec.cases[case].name) if values[case] in (None, "") else ("cluster", str(values[case]))
        found.setdefault(keys.digest(*seed), []).append(case)
    return [found[seed] for seed in sorted(found)]


def _clusters(spec: Spec) -> list[Any] | None:
    if spec.shared_column:
        return SharedText.of(spec.shared_column, _values(spec, spec.shared_column)).texts
    return None if spec.cluster is None else _values(spec, spec.cluster)


def _values(spec: Spec, key: str) -> list[Any]:
    """Each case's value of a metadata key, or else of a field of its input or its expected value."""
    if key in (metadata := spec.metadata()):
        return metadata[key]
    columns = spread(column_names.INPUT, [case.inputs for case in spec.cases])
    columns |= spread(column_names.EXPECTED, [case.expected_output for case in spec.cases])
    for name in (key, f"{column_names.INPUT}_{key}"):
        if name in columns:
            return columns[name]
    raise SetupError(f"To stop early or race, cluster={key!r} must be a metadata key or input field of the cases.")
