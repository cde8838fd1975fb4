"""Converts outputs that were computed elsewhere to the call records that a target would have produced."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oryxnb._arms.axes import Arm
from oryxnb._core.codec import Unstorable, encode
from oryxnb._core.errors import SetupError
from oryxnb._engine.spec.spec import Spec, Target
from oryxnb._fingerprint.contexts import ALL_CONTEXT_FIELDS, context_fields
from oryxnb._store import keys
from oryxnb._store.records import ID_LENGTH
from oryxnb._store.work import CallRecord

_MISSING_OUTPUT = "The output is missing, so it was not scored."


@dataclass(frozen=True)
class GivenOutputs:
    """Replaces a sweep's target. `by_arm` has each arm's outputs by case name and repeat."""

    by_arm: Mapping[str, Mapping[tuple[str, int], Any]]

    def target(self, arm: Arm) -> Target:
        # `str` is a placeholder for the function: it is library code, so no edit to this package can change the key.
        return Target(
            arm=arm, function=str, params={}, versions=lambda: {"arm": arm.name}, outputs=self.by_arm[arm.name]
        )


def check_evaluators(spec: Spec) -> None:
    """Raise SetupError for an evaluator that reads a call's duration, since no call was made."""
    for slot in spec.distinct_slots:
        reads = context_fields(slot.subject)
        if "duration" in reads and reads != ALL_CONTEXT_FIELDS:
            raise SetupError(
                f"{slot.name} reads how long a call took, and these outputs were made elsewhere. "
                "Leave it out, or read a column of times from ctx.metadata."
            )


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
    key = prefix + keys.digest(prefix, encoded)[:ID_LENGTH]
    values = {"output": encoded, "error": _MISSING_OUTPUT if output is None else None, "given": True}
    return CallRecord.pack(key, values)
