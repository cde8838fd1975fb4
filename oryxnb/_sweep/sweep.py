"""`Sweep`, and `sweep`, which builds and runs one."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from oryxnb._arms.axes import build_arms
from oryxnb._cases.existing_outputs import load_outputs
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import ArgumentError
from oryxnb._core.project import project_root
from oryxnb._engine.run.executors import as_executor
from oryxnb._engine.spec import given_outputs
from oryxnb._engine.spec.given_outputs import GivenOutputs
from oryxnb._engine.spec.prefer import Prefer
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.spec.when import as_evaluator
from oryxnb._engine.state.stored import Redo
from oryxnb._metrics.definition import MetricSpec
from oryxnb._metrics.estimator import Cluster
from oryxnb._metrics.settings import as_tuple
from oryxnb._result.options import Guardrails, Metrics, settings_from
from oryxnb._result.result import EvalResult
from oryxnb._store.records import store_folder
from oryxnb._sweep import arguments, consent, task_eval
from oryxnb._sweep.foreground import await_job, wait_for
from oryxnb._sweep.options import of_outputs, picked_by, refuse_clashes
from oryxnb._sweep.panel.panel_state import PanelState
from oryxnb._sweep.plan import CallCheck, Plan
from oryxnb._sweep.probe.judge_probe import JudgeProbe, Probe
from oryxnb._sweep.session import Job, Session
from oryxnb._sweep.verification import Verification
from oryxnb._ui.display import Displayable

P = ParamSpec("P")

_OF_RUN = ("limit", "only", "verify")


def _sorting_arguments(init: Callable[P, None]) -> Callable[P, None]:
    """Keep the keywords as they were given, for a command line, and add those that a `TaskEval` declares."""

    @wraps(init)
    def sorted_out(*args: P.args, **kwargs: P.kwargs) -> None:
        sweep: Any = args[0]
        target: Any = args[1] if len(args) > 1 else kwargs.get("target")
        given = sweep._given = {name: value for name, value in kwargs.items() if name != "target"}
        refuse_clashes(target, (name for name in given if name in OPTIONS))
        if task_eval.is_task(target):
            given = task_eval.arguments(target, given, OPTIONS)
        call: Any = init
        call(sweep, target, *args[2:], **given)

    return sorted_out


class Sweep(Displayable):
    """Every arm on every case, with a bill before any call.

    Building or showing one calls neither the target nor an evaluator. In a notebook it shows as a panel
    with **Check one call** and **Run** buttons.

    Args:
        target: `f(inputs, **arm_params)`, sync or async; or a `TaskEval` subclass.
        cases: What `load_cases` takes or returns, or a list of pydantic-evals `Case`.
        dataset: A pydantic-evals `Dataset` instead of `cases`, with its own evaluators.
        evaluators: Functions of `ctx`, pydantic-evals evaluators, `oryxnb.checks`, or `prefer`.
        metric: What "better" means: a `Metric`, a column's name, or a list. Its first entry decides the verdict,
            and any can fail the gate.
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
        ignore: Names of values, packages, hosts or headers that cannot change an output.
        cost_per_call: Dollars, as one number or by arm name.
        max_cost: Dollars that one run may spend.
        retries: Further attempts after a rate limit, a server error or a time-out.
        timeout: Seconds for each attempt.
        max_failure_rate: The share of failed calls past which a run stops, once 10 have been tried.
        stop_early: Stop as soon as a sequential test has settled the comparison.
        executor: A Dask `Client` or a `concurrent.futures` executor on which to make the calls.
        count_as_wrong: Exception types that mean a bad answer, such as a parse error. They are not retried.
        record: Keep the text of model requests. False keeps only their usage.
        replay: Answer a request that was sent before from the store.
        prices: Dollars for a million input and output tokens, by model name.
        cluster: A metadata key whose cases rise and fall together, such as their document. By default, any long
            text that they share; False for none.
        race: Stop calling an arm once it is shown to be worse than another.
        arms: Arms by name, each with its arguments.
        **axes: The target's arguments. A list, tuple or `named(...)` is an axis; anything else is fixed.

    Example:
        >>> def shout(inputs, mark):
        ...     return inputs.upper() + mark
        >>> Sweep(shout, cases=[{"text": "hi"}], mark=["!", "?"]).plan().new_calls
        2
    """

    _given: dict[str, Any]

    @_sorting_arguments
    def __init__(
        self,
        target: Callable[..., Any] | GivenOutputs,
        *,
        cases: Any = None,
        dataset: Any = None,
        evaluators: Iterable[Any] = (),
        metric: Metrics = None,
        guardrail: Guardrails = None,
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
        count_as_wrong: type[Exception] | Sequence[type[Exception]] = (),
        record: bool = True,
        replay: bool = True,
        prices: Mapping[str, Sequence[float]] | None = None,
        cluster: Cluster = None,
        race: bool = False,
        arms: Mapping[str, Mapping[str, Any]] | None = None,
        **axes: Any,
    ) -> None:
        if not (callable(target) or isinstance(target, GivenOutputs)):
            raise ArgumentError(f"The target must be a function of a case's inputs, not {type(target).__name__}.")
        self._target, root = target, project_root()
        self.name = str(name or arguments.name_of(target))
        built = build_arms(axes, arms)
        self.arms = [arm.name for arm in built]
        listed = list(evaluators) if isinstance(evaluators, Iterable) else as_tuple(evaluators)
        preferences = [each for each in listed if isinstance(each, Prefer)]
        settings = settings_from(
            metric=metric,
            guardrail=guardrail,
            slices=slices,
            baseline=arguments.baseline_among(baseline, self.arms),
            cluster=cluster,
            preferences=[each.name for each in preferences],
        )
        loaded = arguments.cases_of(cases, dataset)
        if cluster is None:
            settings = dataclasses.replace(settings, shared_column=arguments.shared_column(loaded))
        listed = [*(dataset.evaluators if dataset else ()), *listed]
        targets = [arguments.bound(target, arm, OPTIONS) for arm in built]
        spec = Spec(
            name=self.name,
            targets=targets,
            cases=loaded,
            evaluators=[as_evaluator(each) for each in listed if not isinstance(each, Prefer)],
            preferences=preferences,
            subset=loaded.subset,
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
            baseline=settings.baseline,
            count_as_wrong=as_tuple(count_as_wrong),
            record=record,
            replay=replay,
            prices=prices,
            cluster=cluster or None,
            shared_column=settings.shared_column,
            race=race,
            measures_time=settings.measures_time,
            scorer_version=task_eval.scorer_version(targets[0]),
        )
        folder = os.path.abspath(labels or root / "labels")
        self._session = Session(spec, settings, labels=folder, stop_early=stop_early)
        self._panel = PanelState(self._session)

    @classmethod
    def from_outputs(
        cls,
        source: Any,
        *,
        outputs: str | Mapping[str, str],
        arm: str | None = None,
        inputs: Any = None,
        expected: Any = None,
        name_col: str = "name",
        **options: Any,
    ) -> "Sweep":
        """A sweep that scores outputs which exist already, such as production logs. It calls no target.

        Args:
            source: A file, frame or rows, as for `load_cases`.
            outputs: The column of outputs, or in a wide table `{arm: column}`. A null or an empty cell is
                unmeasured, and the text "" is an answer.
            arm: In a long table, the column of arm names.
            inputs: The input columns, as for `load_cases`; likewise `expected` and `name_col`.
            **options: Those of `Sweep` that are about scoring; and `encoding`, `sheet` and `booleans` for the file.

        Example:
            >>> logs = [{"question": "2 + 2", "old": "5", "new": "4"}]
            >>> Sweep.from_outputs(logs, outputs={"old": "old", "new": "new"}, inputs="question").arms
            ['old', 'new']
        """
        reading, scoring = of_outputs(options)
        found = load_outputs(
            source, outputs=outputs, arm=arm, inputs=inputs, expected=expected, name_col=name_col, **reading
        )
        scoring.setdefault("name", Path(source).stem if isinstance(source, str | os.PathLike) else "outputs")
        arms: dict[str, dict[str, Any]] = {name: {} for name in found.by_arm}
        made = cls(GivenOutputs(found.by_arm), cases=found.cases, repeats=found.repeats, arms=arms, **scoring)
        given_outputs.check_evaluators(made._session.spec)
        return made

    def plan(self, *, reset: bool = False, rescore: bool = False, limit: int | None = None, only: Any = None) -> Plan:
        """The bill: what is stored, what a run would call, what that may cost, and why. It spends nothing.

        Its arguments are those of `run`, but for `verify`.

        Example:
            >>> Sweep(str.upper, cases=["a", "b", "c"]).plan(limit=2).new_calls
            2
        """
        session = self._part(limit, only)
        if reset or rescore:
            return session.plan(session.state(Redo(calls=reset)))
        return found.plan if (found := session.indexed()) else session.plan(session.state())

    def check(self, arm: str | None = None, case: str | None = None) -> CallCheck:
        """Make one call, score it, and keep it. If no call is due, show a stored one.

        Args:
            arm: The arm to call; by default one that has no output yet.
            case: The case, by name; by default the first that is due.

        Example:
            >>> Sweep(str.upper, cases=["a", "b"]).check().output
            'A'
        """
        checked: CallCheck = wait_for(self._session.check(self._session.state(), arm, case))
        return checked

    def run(
        self,
        confirm: bool | None = None,
        reset: bool = False,
        rescore: bool = False,
        *,
        limit: int | None = None,
        only: Any = None,
        verify: bool | None = None,
    ) -> EvalResult:
        """Make the calls and scores that are due, and return the result.

        Args:
            confirm: False spends without asking. Otherwise billed calls need approval: a terminal asks, and
                a notebook shows the panel and raises `ConfirmationNeeded`, as does a process with nobody there.
                An approved run asks again at `Plan.limit`.
            reset: Call everything again. Earlier runs stay in the history.
            rescore: Run the evaluators again.
            limit: Run just the first cases of the seeded order, for a first look. The full run keeps their calls.
            only: Run just these cases: their names, a viewer, a file that one saved, or a frame such as
                `failures()`. They are no random sample, so the verdict names no winner.
            verify: None checks the stored work that needs it, with approval. True checks all of it, and approves
                that. False checks none, and the result is `unchecked`.

        Raises:
            EvalFailureRateError: Too many calls failed. The error's `result` has the rest.

        Example:
            >>> Sweep(str.upper, cases=["a", "b"]).run(confirm=False).df["output"].tolist()
            ['A', 'B']
        """
        for work in self._approved(confirm, reset, rescore, verify, self._part(limit, only)):
            result: EvalResult = wait_for(work) if isinstance(work, Job) else work
        return result

    async def run_async(
        self,
        confirm: bool | None = None,
        reset: bool = False,
        rescore: bool = False,
        *,
        limit: int | None = None,
        only: Any = None,
        verify: bool | None = None,
    ) -> EvalResult:
        """`run`, with the same arguments, on the caller's event loop.

        Example:
            `result = await sweep.run_async(confirm=False)`
        """
        for work in self._approved(confirm, reset, rescore, verify, self._part(limit, only)):
            result: EvalResult = await await_job(work) if isinstance(work, Job) else work
        return result

    def verify(self) -> Verification:
        """Find the stored calls that would differ today, whatever the cause, without sending any model a request.

        It runs the target and the judges on their recorded replies. Their other actions, such as tools, happen for
        real. What has changed is due from then on, and work that was due is kept if it needs no new request.

        Example:
            >>> Sweep(str, cases=[{"text": "a"}]).verify().changed
            []
        """
        found: Verification = wait_for(self._session.verify())
        return found

    @property
    def result(self) -> EvalResult:
        """The result of what is stored. It runs no target and no evaluator, so it may be `unchecked`.

        Example:
            >>> Sweep(str.upper, cases=["never run"]).result.complete
            False
        """
        return self._session.stored()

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

        Example:
            `print(sweep.probe_judge(outputs=10, repeats=5).conclusion)`
        """
        probe = Probe(self._session, metric, outputs, repeats)
        for work in consent.jobs(PanelState(probe), confirm):
            measured: JudgeProbe = wait_for(work) if isinstance(work, Job) else probe.result(work)
        return measured

    def _part(self, limit: int | None, only: Any) -> Session:
        names, picked = (None, None) if only is None else picked_by(only, self._session.spec)
        return self._session.narrowed(limit, names, picked)

    def _approved(
        self, confirm: bool | None, reset: bool, rescore: bool, verify: bool | None, session: Session
    ) -> Iterator[Job | EvalResult]:
        """Each run to make, once it is approved; or the result, where nothing is due."""
        consent.check_confirm(confirm)
        if verify is not None and not isinstance(verify, bool):
            raise ArgumentError(f"verify= is None, True or False, not {verify!r:.60}.")
        redo = Redo(calls=bool(reset)) if reset or rescore else None
        indexed = None if redo or verify else session.indexed()
        if indexed and indexed.plan.is_empty and (known := indexed.result()) is not None:
            yield known
            return
        for work in consent.jobs(self._panel.of_part(session), confirm, redo, verify):
            yield work if isinstance(work, Job) else session.conclude(work)

    def __repr__(self) -> str:
        return f"<Sweep {self.name}: {len(self.arms)} arms, {len(self._session.spec.cases)} cases>"

    def __str__(self) -> str:
        return str(self.plan())

    def _displayed(self) -> PanelState:
        return self._panel.asking().opened()


OPTIONS = tuple(p.name for p in signature_of(Sweep).parameters.values() if p.kind is p.KEYWORD_ONLY)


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
