"""Converts outputs that were computed elsewhere to the call records that a target would have produced."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oryxnb._arms.axes import Arm
from oryxnb._cases.logged import Measured, RowKey
from oryxnb._core.codec import Unstorable, encode
from oryxnb._core.column_names import COST
from oryxnb._core.errors import SetupError
from oryxnb._engine.spec.spec import Spec, Target
from oryxnb._fingerprint.contexts import ALL_CONTEXT_FIELDS, context_fields
from oryxnb._store import keys
from oryxnb._store.records import ID_LENGTH
from oryxnb._store.work import CallRecord

_MISSING_OUTPUT = "The output is missing, so it was not scored."
# A record stores no field that is 0, so a logged time of 0 would read as unmeasured.
_SHORTEST_DURATION = 1e-9


@dataclass(frozen=True)
class GivenOutputs:
    """Replaces a sweep's target. The fields are those of `Target`, by arm."""

    outputs: Mapping[str, Mapping[RowKey, Any]]
    measured: Mapping[str, Mapping[RowKey, Measured]]

    def target(self, arm: Arm) -> Target:
        # `str` is a placeholder for the function: it is library code, so no edit to this package can change the key.
        return Target(
            arm=arm,
            function=str,
            params={},
            versions=lambda: {"arm": arm.name},
            outputs=self.outputs[arm.name],
            measured=self.measured[arm.name],
        )


def check_evaluators(spec: Spec) -> None:
    """Raise SetupError for an evaluator that reads a call's duration, in a sweep that has none."""
    for slot in spec.distinct_slots:
        reads = context_fields(slot.subject)
        if "duration" in reads and reads != ALL_CONTEXT_FIELDS:
            raise SetupError(
                f"{slot.name} reads how long a call took, and these outputs were made elsewhere. "
                "Leave it out, or name the column of logged seconds with duration=."
            )


def _measured_fields(measured: Measured) -> dict[str, Any]:
    seconds = None if measured.duration is None else max(measured.duration, _SHORTEST_DURATION)
    fields = {
        "duration": seconds,
        "total": seconds,
        "metrics": {**measured.metrics, **({} if measured.cost is None else {COST: measured.cost})},
        "models": measured.models,
        "tools": measured.tools,
        "tool_source": measured.tool_source,
        "truncated": measured.truncated,
        "refused": measured.refused,
    }
    return {name: value for name, value in fields.items() if value}


def pack_call(prefix: str, target: Target, case: Any, rep: int) -> tuple[str, bytes]:
    """Return the key and value of the call record for one output.

    Its id is a digest of its content, so an unchanged output keeps its stored scores and an edited one does not.
    """
    assert target.outputs is not None
    output = target.outputs.get((case.name, rep))
    try:
        encoded = encode(output)
    except Unstorable as error:
        raise SetupError(
            f"The output{error.path} of {case.name!r} in {target.arm.name!r} is {error}, which cannot be stored. "
            "Convert it to text, numbers, or lists and dicts of those."
        ) from None
    fields = {}
    if measured := target.measured.get((case.name, rep)):
        fields = _measured_fields(measured) | ({"error": measured.error} if measured.error and output is None else {})
    # An output with nothing measured has the id that earlier releases gave it.
    key = prefix + keys.digest(prefix, encoded, *filter(None, [fields]))[:ID_LENGTH]
    values = {"output": encoded, "error": _MISSING_OUTPUT if output is None else None, "given": True}
    return CallRecord.pack(key, values | {"untimed": "duration" not in fields} | fields)
