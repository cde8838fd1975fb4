"""The interface of what a panel runs: a sweep's `Session`, or a `Probe` of its judge."""

from collections.abc import Iterable
from typing import ClassVar, Protocol, Self, TypeVar

from oryxnb._core.run_info import Subset
from oryxnb._engine.plan.approval import Approval
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.freshness import Proof
from oryxnb._engine.state.stored import Redo
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._metrics.settings import Settings
from oryxnb._sweep.plan import Plan
from oryxnb._sweep.session import Indexed, Job

Result_co = TypeVar("Result_co", covariant=True)


class Workload(Protocol[Result_co]):
    """Work that has a bill and comes to a result.

    Attributes:
        purposes: The `Run.purpose` of each job that it can start. A panel follows only those jobs.
    """

    purposes: ClassVar[tuple[str, ...]]
    spec: Spec
    settings: Settings

    def narrowed(
        self, limit: int | None = None, only: Iterable[object] | None = None, picked: Subset | None = None
    ) -> Self:
        """The same work on some of the cases."""

    def state(self, redo: Redo | None = None, verify: bool | None = None, proof: Proof | None = None) -> SweepState:
        """Read the records that are valid now."""

    def indexed(self) -> Indexed | None:
        """The bill and the result, if an index has them."""

    def plan(self, state: SweepState) -> Plan:
        """The bill for what is due."""

    def outdated(self) -> str | None:
        """Why nothing may be spent, if the code or the cases were replaced after the sweep was built."""

    def run(self, state: SweepState, approval: Approval) -> Job | None:
        """The job that does what is due and approved, or None if there is nothing."""

    def check(self, state: SweepState) -> Job:
        """The job that makes one call."""

    def verify(self) -> Job | None:
        """The job that runs the code on its recorded replies, or None if this work cannot be checked so."""

    def result(self, state: SweepState) -> Result_co:
        """The result of the records in `state`, whether or not more are due."""

    def finished_result(self, state: SweepState, *, make_current: bool) -> Result_co:
        """The result where nothing is left to try. With `make_current`, the history notes this version."""
