"""Runs one arm and its baseline on a sweep's held-out cases."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache

from oryxnb._arms.axes import require_arm
from oryxnb._cases import CaseList
from oryxnb._core.errors import SetupError
from oryxnb._core.run_info import RunInfo
from oryxnb._engine.plan.approval import CHECKING
from oryxnb._engine.run.run import Run
from oryxnb._engine.state.freshness import Proof
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._result.result import EvalResult
from oryxnb._result.result_state import result_state
from oryxnb._store import records, runs
from oryxnb._store.case_sets import CaseSets
from oryxnb._store.confirmations import Confirmation
from oryxnb._sweep.history import tries
from oryxnb._sweep.session import Job, Session
from oryxnb._verdict.contests import ranking_of
from oryxnb._verdict.gains import gain_of
from oryxnb._verdict.rules.tries import HOW_TO_WITHHOLD


def _untouched_cases(working: Session) -> CaseList:
    """Return the held-out cases that have been in no ordinary run."""
    spec, withheld = working.spec, working.spec.cases.excluded
    if spec.is_holdout:
        raise SetupError("This sweep's cases are the holdout already, so use run().")
    if not withheld:
        raise SetupError(f"This sweep has no holdout. {HOW_TO_WITHHOLD}")
    with records.reading(spec.store) as reader:
        tuned = tries.tuned_on(spec, CaseSets(reader, spec.name), runs.read_runs(reader, spec.name))
    if all(tuned):
        raise SetupError(f"Every held-out case has been in an ordinary run of {spec.name}. {HOW_TO_WITHHOLD}")
    return spec.cases._as_holdout([case for case, is_tuned in zip(withheld, tuned, strict=True) if not is_tuned])


def _choose_arms(working: Session, arm: str | None) -> tuple[str, str | None]:
    """Return the arm to confirm, and the baseline or else the best of the other arms. A lone arm has neither."""
    names, baseline = [target.arm.name for target in working.spec.targets], working.settings.baseline
    if arm is not None:
        require_arm(arm := str(arm), names)
    if len(names) == 1:
        return names[0], None
    if arm is not None and arm == baseline:
        raise SetupError(f"{arm!r} is the baseline, which runs on the holdout anyway. Name the arm to compare with it.")
    stored_result = cache(working.stored_result)

    def best_except(other: str | None) -> str:
        if len(rest := [name for name in names if name != other]) == 1:
            return rest[0]
        result = stored_result()
        ranking = ranking_of(result_state(result).data) if result.complete else []
        if best := next((name for name in ranking if name != other), None):
            return best
        fix = "Give it a metric" if result.complete else "Run it first"
        raise SetupError(f"The sweep has no best arm on the working cases. {fix}, or name the arm and a baseline.")

    arm = best_except(baseline) if arm is None else arm
    return arm, best_except(arm) if baseline is None else baseline


class HoldoutSession(Session):
    """The session of one arm and its baseline on the held-out cases.

    It has no race and no early stop, since either would bias the gain that it is there to measure.

    Args:
        proof: What has been proven current on the working cases. Without that, the two sides may be of different
            code, so the working figure is marked as unchecked and its verdict is not told of this run.
    """

    def __init__(self, working: Session, arm: str | None, proof: Proof | None = None) -> None:
        self._proof = proof
        cases, spec = _untouched_cases(working), working.spec
        self._working, self._left_out = working, len(spec.cases.excluded) - len(cases)
        self._arm, self._versus = arms = _choose_arms(working, arm)
        if isinstance(costs := spec.cost_per_call, Mapping):
            costs = {name: cost for name, cost in costs.items() if name in arms}
        spec = dataclasses.replace(
            spec,
            targets=[target for target in spec.targets if target.arm.name in arms],
            cases=cases,
            subset=cases.subset,
            race=False,
            cost_per_call=costs,
        )
        # The spec keeps the sweep's own baseline, so a runner-up that stands for one does not restart the tries.
        settings = dataclasses.replace(working.settings, baseline=self._versus)
        super().__init__(spec, settings, labels=working.labels, stop_early=False)

    def outdated_message(self) -> str | None:
        return self._working.outdated_message()

    def check_working_cases(self) -> Job | None:
        """Return a job that checks the stored work on the working cases, if any needs it. It sends no model request."""
        state = self._working.state(proof=self._proof)
        self._proof = state.freshness.proof
        return self._working.run(state, CHECKING) if state.freshness.unproven else None

    def _working_state(self) -> SweepState:
        """Read the working cases afresh, because the code may have been edited since this session was built."""
        return self._working.state(verify=False, proof=self._proof)

    def _with_history(self, state: SweepState, facts: RunInfo) -> RunInfo:
        facts = super()._with_history(state, facts)
        assert facts.withheld is not None
        working = self._working.result(self._working_state())
        gain = gain_of(result_state(working).assessment, self._arm, self._versus) if working.complete else None
        withheld = dataclasses.replace(facts.withheld, left_out=self._left_out, gains=(gain,) if gain else ())
        return dataclasses.replace(facts, withheld=withheld)

    def _conclude(self, state: SweepState, run: Run | None) -> tuple[EvalResult, Callable[[], None]]:
        result, afterwards = super()._conclude(state, run)
        if result.run_id and not result.unchecked:
            self._record_confirmation(state, result.run_id, result.facts)
        return result, afterwards

    def _record_confirmation(self, state: SweepState, run_id: str, facts: RunInfo) -> None:
        """Record which versions of the arms this run tested, if that is known."""
        working_state = self._working_state()
        working = self._working.result(working_state)
        # Code that cannot be read whole is known only by its answers on the working cases, once they are proven.
        if state.freshness.unread and (working.unchecked or not working.complete):
            return
        entries = tries.arm_entries(working_state)
        arms = {
            name: entries[name] | {"files": entry["files"] | entries[name]["files"]}
            for name, entry in tries.arm_entries(state).items()
        }
        scorers = tries.fingerprints_of(facts) | tries.fingerprints_of(working.facts)
        tested = Confirmation(run_id=run_id, arm=self._arm, versus=self._versus, arms=arms, scorers=scorers)
        self._try_write([tested.packed(self.spec.name)])
