"""`Sweep` and `sweep`."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, ParamSpec

from pydantic_evals import Dataset

from oryxnb import _confirm, _task
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.settings import Settings, as_tuple
from oryxnb._arms.axes import Arm, build_arms, check_call, keywords
from oryxnb._cases import CaseList, as_cases
from oryxnb._desk import Desk
from oryxnb._display import Displayable
from oryxnb._engine.executors import as_executor
from oryxnb._engine.ledger import Redo
from oryxnb._engine.spec import Spec, Target
from oryxnb._engine.when import as_evaluator
from oryxnb._errors import ArgumentError, BaselineError, SetupError, did_you_mean
from oryxnb._foreground import await_job, wait_for
from oryxnb._plan import CallCheck, Plan
from oryxnb._probe import JudgeProbe, Probe
from oryxnb._project import project_root
from oryxnb._result import EvalResult
from oryxnb._session import Session
from oryxnb._store.records import store_folder

P = ParamSpec("P")


def _refuse_shared_names(target: Any, given: Iterable[str]) -> None:
    taken = _task.parameters(target) if _task.is_task(target) else keywords(target) if callable(target) else []
    if name := next((name for name in given if name in taken and name != "arms"), None):
        raise ArgumentError(
            f"{name}= is an option of Sweep and also a parameter of the target, so its meaning is unclear. "
            f'To pass it to the target, use arms={{"a": {{"{name}": ...}}}}; to set the option, rename the parameter.'
        )


def _noting_arguments(init: Callable[P, None]) -> Callable[P, None]:
    """Tell `__init__` which options were given, which their values alone cannot: a default may be meant."""

    @wraps(init)
    def noted(*args: P.args, **kwargs: P.kwargs) -> None:
        sweep: Any = args[0]
        target: Any = args[1] if len(args) > 1 else kwargs.get("target")
        sweep._given = {name: value for name, value in kwargs.items() if name != "target"}
        _refuse_shared_names(target, (name for name in kwargs if name in OPTIONS))
        options: Any = _task.arguments(target, sweep._given, OPTIONS) if _task.is_task(target) else sweep._given
        call: Any = init
        call(sweep, target, *args[2:], **options)

    return noted


class Sweep(Displayable):
    """Every arm on every case, with a bill before any call.

    Building or showing one calls neither the target nor an evaluator. In a notebook it shows as a panel
    with **Check one call** and **Run** buttons.

    Args:
        target: `f(inputs, **arm_params)`, sync or async; or a `TaskEval` subclass.
        cases: What `load_cases` takes or returns, or a list of pydantic-evals `Case`.
        dataset: A pydantic-evals `Dataset` instead of `cases`, with its own evaluators.
        evaluators: Functions of `ctx`, pydantic-evals evaluators, or `oryxnb.checks`.
        metric: What "better" means.
        guardrail: One `Metric` or a list, each of which must stay within its budget.
        slices: Metadata keys or input fields by which to break the metric down.
        baseline: The arm to compare the others with; by default the one called "baseline".
        repeats: Calls for each arm and case.
        concurrency: Calls and scores in progress at once, over all arms.
        name: By default the target's. It is in no key.
        store: The folder for outputs and scores; by default `$ORYXNB_STORE`, else `.oryxnb/`.
        labels: The folder for human labels; by default `labels/` in the project root.
        watch: Globs of files that the target depends on, with `{axis}` placeholders; or a function
            that returns a version, and is called whenever a bill is drawn up.
        version: Any value to add to the key of the calls.
        ignore: Names to leave out of the fingerprints.
        cost_per_call: Dollars, as one number or by arm name.
        max_cost: Dollars that one run may spend.
        retries: Further attempts after a rate limit, a server error or a time-out.
        timeout: Seconds for each attempt.
        max_failure_rate: The share of failed calls past which a run stops, once 10 have been tried.
        stop_early: Stop as soon as a sequential test has settled the comparison.
        executor: A Dask `Client` or a `concurrent.futures` executor on which to make the calls.
        arms: Arms by name, each with its arguments.
        **axes: The target's arguments. A list, tuple or `named(...)` is an axis; anything else is fixed.

    Example:
        >>> def shout(inputs, mark):
        ...     return inputs.upper() + mark
        >>> Sweep(shout, cases=[{"text": "hi"}], mark=["!", "?"]).plan().new_calls
        2
    """

    _given: dict[str, Any]

    @_noting_arguments
    def __init__(
        self,
        target: Callable[..., Any],
        *,
        cases: Any = None,
        dataset: Dataset[Any, Any, Any] | None = None,
        evaluators: Iterable[Any] = (),
        metric: MetricSpec | None = None,
        guardrail: MetricSpec | Sequence[MetricSpec] | None = None,
        slices: Sequence[str] = (),
        baseline: str | None = None,
        repeats: int = 1,
        concurrency: int = 8,
        name: str | None = None,
        store: str | os.PathLike[str] | None = None,
        labels: str | os.PathLike[str] | None = None,
        watch: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Callable[[], Any] | None = None,
        version: Any = None,
        ignore: Sequence[str] = (),
        cost_per_call: float | Mapping[str, float] | None = None,
        max_cost: float | None = None,
        retries: int = 2,
        timeout: float | None = None,
        max_failure_rate: float = 0.2,
        stop_early: bool = False,
        executor: Any = None,
        arms: Mapping[str, Mapping[str, Any]] | None = None,
        **axes: Any,
    ) -> None:
        if not callable(target):
            raise ArgumentError(f"The target must be a function of a case's inputs, not {type(target).__name__}.")
        self._target, root = target, project_root()
        self.name = str(name or _name_of(target))
        built = build_arms(axes, arms)
        self.arms = [arm.name for arm in built]
        settings = Settings(
            metric=metric,
            guardrails=as_tuple(guardrail),
            slices=as_tuple(slices),
            baseline=_baseline(baseline, self.arms),
        )
        listed = list(evaluators) if isinstance(evaluators, Iterable) else as_tuple(evaluators)
        loaded = _cases(cases, dataset)
        targets = [_bound(target, arm) for arm in built]
        spec = Spec(
            name=self.name,
            targets=targets,
            cases=loaded,
            evaluators=[as_evaluator(each) for each in (*(dataset.evaluators if dataset else ()), *listed)],
            report_evaluators=list(dataset.report_evaluators) if dataset else [],
            root=root,
            store=store_folder(store, root),
            repeats=repeats,
            concurrency=concurrency,
            watch=watch if callable(watch) else [os.fspath(glob) for glob in as_tuple(watch)],
            version=version,
            ignore=as_tuple(ignore),
            cost_per_call=cost_per_call,
            max_cost=max_cost,
            retries=retries,
            timeout=timeout,
            max_failure_rate=max_failure_rate,
            executor=as_executor(executor),
            scorer_version=_task.scorer_version(targets[0]),
        )
        folder = os.path.abspath(labels or root / "labels")
        self._session = Session(spec, settings, labels=folder, stop_early=stop_early)
        self._desk = Desk(self._session)

    def plan(self, *, reset: bool = False, rescore: bool = False) -> Plan:
        """The bill: what is stored, what a run would call, what that may cost, and why."""
        return self._session.plan(self._session.ledger(Redo(calls=reset) if reset or rescore else None))

    def check(self, arm: str | None = None) -> CallCheck:
        """Make one call, score it, and keep it. If no call is due, show a stored one."""
        checked: CallCheck = wait_for(self._session.check(self._session.ledger(), arm))
        self._redraw()
        return checked

    def run(self, confirm: bool | None = None, reset: bool = False, rescore: bool = False) -> EvalResult:
        """Make the calls and scores that are due, and return the result.

        Args:
            confirm: False spends without asking. Otherwise billed calls need approval: a terminal asks, and
                a notebook shows the panel and raises `ConfirmationNeeded`, as does a process with nobody there.
            reset: Call everything again. Earlier runs stay in the history.
            rescore: Run the evaluators again.

        Raises:
            EvalFailureRateError: Too many calls failed. The error's `result` has the rest.
        """
        if (known := self._recall(confirm, reset or rescore)) is not None:
            return known
        ledger, billed = _confirm.approved(self._desk, confirm, reset=reset, rescore=rescore)
        try:
            job = self._session.run(ledger, billed=billed)
            result: EvalResult = wait_for(job) if job else self._session.conclude(ledger, None)
        finally:
            self._redraw()
        return result

    async def run_async(self, confirm: bool | None = None, reset: bool = False, rescore: bool = False) -> EvalResult:
        """`run`, on the caller's event loop."""
        if (known := self._recall(confirm, reset or rescore)) is not None:
            return known
        ledger, billed = _confirm.approved(self._desk, confirm, reset=reset, rescore=rescore)
        try:
            job = self._session.run(ledger, billed=billed)
            result: EvalResult = await await_job(job) if job else self._session.conclude(ledger, None)
        finally:
            self._redraw()
        return result

    @property
    def result(self) -> EvalResult:
        """The result of what is stored. It runs no target and no evaluator."""
        return self._session.recall() or self._session.result(self._session.ledger())

    def probe_judge(
        self, metric: MetricSpec | str | None = None, outputs: int = 10, repeats: int = 5, confirm: bool | None = None
    ) -> JudgeProbe:
        """Judge a few stored outputs several times, to measure the judge's own noise.

        The judgements are billed, confirmed and stored like any others, and later verdicts take them in.

        Args:
            metric: A metric, or a column, that the judge fills; by default the sweep's metric.
            outputs: How many stored outputs to sample.
            repeats: How often to judge each.
            confirm: As for `run`.
        """
        probe = Probe(self._session, metric, outputs, repeats)
        ledger, billed = _confirm.approved(Desk(probe), confirm, reset=False, rescore=False)
        job = probe.run(ledger, billed=billed)
        measured: JudgeProbe = wait_for(job) if job else probe.conclude(ledger, None)
        self._redraw()
        return measured

    def _recall(self, confirm: bool | None, redo: bool) -> EvalResult | None:
        _confirm.check_confirm(confirm)
        return None if redo else self._session.recall()

    def _redraw(self) -> None:
        if self._desk.view is not None:
            self._desk.refresh()

    def __repr__(self) -> str:
        return f"<Sweep {self.name}: {len(self.arms)} arms, {len(self._session.spec.cases)} cases>"

    def __str__(self) -> str:
        return str(self.plan())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        self._desk.refresh()
        return self._desk._repr_mimebundle_(**options)

    def _ipython_display_(self) -> None:
        self._desk.show()


OPTIONS = tuple(p.name for p in inspect.signature(Sweep).parameters.values() if p.kind is p.KEYWORD_ONLY)


def sweep(
    target: Callable[..., Any],
    *,
    confirm: bool | None = None,
    reset: bool = False,
    rescore: bool = False,
    **options: Any,
) -> EvalResult:
    """Build a `Sweep` and run it. It takes the arguments of both `Sweep` and `Sweep.run`."""
    given = {"confirm": confirm is not None, "reset": reset, "rescore": rescore}
    _refuse_shared_names(target, (name for name in given if given[name]))
    return Sweep(target, **options).run(confirm, reset, rescore)


def _name_of(target: Any) -> str:
    while isinstance(target, partial):
        target = target.func
    return str(getattr(target, "__name__", type(target).__name__)).strip("<>")


def _bound(target: Any, arm: Arm) -> Target:
    if _task.is_task(target):
        return _task.bound(target, arm)
    check_call(target, _name_of(target), arm, OPTIONS)
    return Target(arm=arm, function=target, params=arm.params)


def _baseline(given: Any, arms: list[str]) -> str | None:
    if given is None:
        return "baseline" if "baseline" in arms else None
    if str(given) not in arms:
        raise BaselineError(f"baseline={given!r} is not an arm; the arms are {arms}.{did_you_mean(str(given), arms)}")
    return str(given)


def _cases(cases: Any, dataset: Any) -> CaseList:
    if (cases is None) == (dataset is None):
        raise SetupError("Give either cases= (a file, rows or Case objects) or dataset= (a pydantic-evals Dataset).")
    if isinstance(cases, Dataset):
        raise ArgumentError("Pass a Dataset as dataset=, which keeps its evaluators.")
    if cases is None and not isinstance(dataset, Dataset):
        raise ArgumentError(f"dataset= takes a pydantic-evals Dataset. Pass this {type(dataset).__name__} as cases=.")
    return as_cases(dataset.cases if cases is None else cases)
