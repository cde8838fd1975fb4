"""The interface that a panel runs. `Session` implements it for a sweep, and `Probe` for a probe of its judge."""

from collections.abc import Iterable
from typing import ClassVar, Protocol, Self, TypeVar

from oryxnb._core.run_info import Subset
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.freshness import Proof
from oryxnb._engine.state.record_loader import Redo
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.settings import Settings
from oryxnb._sweep.plan import Plan
from oryxnb._sweep.session import IndexedSweep, Job

Result_co = TypeVar("Result_co", covariant=True)


class Workload(Protocol[Result_co]):
    """Work that has a bill and produces a result.

    Attributes:
        purposes: The `Run.purpose` of each job that it can start. A panel follows only those jobs.
    """

    purposes: ClassVar[tuple[str, ...]]
    spec: Spec
    settings: Settings

    def select_cases(
        self, limit: int | None = None, only: Iterable[object] | None = None, selection: Subset | None = None
    ) -> Self:
        """Return the same workload for a subset of the cases."""

    def state(self, redo: Redo | None = None, verify: bool | None = None, proof: Proof | None = None) -> SweepState:
        """Read the records that are valid now."""

    def from_index(self) -> IndexedSweep | None:
        """Return the plan and the result from the index, or None if it does not have them."""

    def plan(self, state: SweepState) -> Plan:
        """Return the bill for the work that is due."""

    def outdated_message(self) -> str | None:
        """Return why spending is blocked, if the code or the cases were replaced after the sweep was built."""

    def run(self, state: SweepState, approval: Approval) -> Job | None:
        """Return a job for the work that is due and approved, or None if there is none."""

    def check(self, state: SweepState) -> Job:
        """Return a job that makes one call."""

    def verify(self) -> Job | None:
        """Return a job that runs the code on its recorded replies, or None if the workload does not support that."""

    def result(self, state: SweepState) -> Result_co:
        """Return the result of the records in `state`, whether or not more are due."""

    def finished_result(self, state: SweepState, *, make_current: bool) -> Result_co:
        """Return the result when nothing is left to try. `make_current` records this version in the history."""
