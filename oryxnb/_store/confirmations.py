"""Links a run on the holdout to the versions of the arms that it tested, as they were on the working cases.

The run's own record cannot tell, since versions with one key differ only in their answers, which are to other cases.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

from oryxnb._store import check_records, keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.tries import ArmVersion, Lineup

PREFIX = "holdout."


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """The run `run_id` tested `arm` against `versus`. The field names are stored.

    Attributes:
        arms: Each of the two on the working cases, as in `RunRecord.arms`.
        scorers: The fingerprint of each evaluator there, by name.
        id: Sorts by when the run was last made or opened.
    """

    run_id: str
    arm: str
    versus: str | None
    arms: dict[str, dict[str, Any]]
    scorers: dict[str, str]
    id: str = field(default_factory=keys.new_id)

    def packed(self, sweep: str) -> tuple[str, bytes]:
        name = keys.text_digest(records.to_json([self.run_id, self.arms]))
        return check_records.pack_fact(sweep, PREFIX + name, **asdict(self))

    def tested(self, version: ArmVersion) -> bool:
        return version.is_same_try(ArmVersion(self.arms[self.arm], {}))

    def names_in(self, lineup: Lineup) -> tuple[str, str | None] | None:
        """Return what the two arms are called in a lineup, or None if it does not compare these versions."""
        arm = next((name for name, version in lineup.arms.items() if self.tested(version)), None)
        if arm is None:
            return None
        if self.versus is None:
            return arm, None
        rival = ArmVersion(self.arms[self.versus], {})
        rivals = (name for name in lineup.arms if name != arm and lineup.baseline in (None, name))
        return next(((arm, name) for name in rivals if lineup.arms[name].is_same_baseline(rival)), None)


def read_confirmations(reader: Reader, sweep: str) -> list[Confirmation]:
    """Return a sweep's confirmations, the latest first."""
    bodies = check_records.read_facts(reader, PREFIX, sweep)
    confirmations = (Confirmation(**records.known_fields(Confirmation, body)) for body in bodies)
    return sorted(confirmations, key=lambda confirmation: confirmation.id, reverse=True)
