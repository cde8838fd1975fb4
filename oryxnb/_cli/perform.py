"""The built-in flags of a run, and what they do."""

import json
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TextIO

from typer import Option

from oryxnb._cli.exits import DONE, FAILED, UNDECIDED
from oryxnb._core.errors import Declined, EvalFailureRateError, SetupError, StoreError
from oryxnb._core.typed_columns import plain
from oryxnb._core.whole_file import writable
from oryxnb._result.result import EvalResult
from oryxnb._result.verdict import json_safe
from oryxnb._review.report import fresh_path
from oryxnb._sweep.activity import board_of
from oryxnb._sweep.foreground import wait_for
from oryxnb._sweep.session import Session
from oryxnb._sweep.sweep import Sweep
from oryxnb._ui.markdown import inline
from oryxnb._ui.terminal import say
from oryxnb._verdict.gate import check_margin

BESIDE_FILE = "results/"


class RunFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def _export(flag: str, what: str) -> Any:
    return Option(flag, metavar="[PATH]", help=f"Write {what}; by default under results/ beside the file.")


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """Each field is a flag."""

    arm: Annotated[list[str] | None, Option(metavar="NAME", help="Run only this arm. Repeatable.")] = None
    limit: Annotated[int | None, Option(min=1, help="Run only the first cases of the seeded order.")] = None
    only: Annotated[
        list[str] | None, Option(metavar="CASE", help="Run only this case (repeatable), or a saved file.")
    ] = None
    repeats: Annotated[int | None, Option(min=1, help="Calls for each arm and case.")] = None
    concurrency: Annotated[int | None, Option(min=1, help="Calls at once.")] = None
    max_cost: Annotated[float | None, Option(min=0, help="Dollars that this run may spend.")] = None
    race: Annotated[bool, Option("--race", help="Stop calling an arm once it is shown to be worse.")] = False
    reset: Annotated[bool, Option("--reset", help="Call everything again.")] = False
    rescore: Annotated[bool, Option("--rescore", help="Run the evaluators again.")] = False
    verify: Annotated[
        bool, Option("--verify", help="First run the code on its recorded replies, for free, and bill what differs.")
    ] = False
    check: Annotated[bool, Option("--check", help="Make one call, show it, and stop.")] = False
    case: Annotated[str | None, Option(metavar="CASE", help="The case that --check calls.")] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Print the bill, and stop.")] = False
    yes: Annotated[bool, Option("--yes", "-y", help="Spend without asking.")] = False
    gate: Annotated[bool, Option("--gate", help="Exit 1 on a regression or a broken budget.")] = False
    margin: Annotated[float | None, Option(help="Gate, and rule out a loss greater than this (0.02 is 2 points).")] = (
        None
    )
    format: Annotated[RunFormat, Option(case_sensitive=False, help="How to print the result.")] = RunFormat.TEXT
    csv: Annotated[str | None, _export("--csv", "every row")] = None
    report: Annotated[str | None, _export("--report", "a .md or .html report")] = None
    side_by_side: Annotated[str | None, _export("--side-by-side", "the outputs that differ, as .md or .html")] = None
    probe_judge: Annotated[
        bool, Option("--probe-judge", help="Measure the judge's noise on stored outputs instead.")
    ] = False
    probe_outputs: Annotated[int, Option(min=1, help="Outputs to probe.")] = 10
    probe_repeats: Annotated[int, Option(min=2, help="Judgements of each.")] = 5
    min_consistency: Annotated[float | None, Option(min=0, max=1, help="The probe fails below this.")] = None
    max_flip_rate: Annotated[float | None, Option(min=0, max=1, help="The probe fails above this.")] = None
    max_noise: Annotated[float | None, Option(min=0, help="The probe fails above this noise ceiling.")] = None

    @property
    def gated(self) -> bool:
        return self.gate or self.margin is not None

    @property
    def limits(self) -> dict[str, float]:
        """The probe's thresholds, by the figure that each applies to."""
        given = {"consistency": self.min_consistency, "flip_rate": self.max_flip_rate, "noise_ceiling": self.max_noise}
        return {name: limit for name, limit in given.items() if limit is not None}

    def options(self) -> dict[str, Any]:
        """The flags that are options of `Sweep`."""
        given = {"repeats": self.repeats, "concurrency": self.concurrency, "max_cost": self.max_cost}
        return {name: value for name, value in (given | {"race": self.race or None}).items() if value is not None}

    @property
    def chosen(self) -> list[str] | str | None:
        """`--only` as `only=`. Given once, it may be a file."""
        return self.only[0] if self.only and len(self.only) == 1 else self.only or None

    @property
    def scope(self) -> dict[str, Any]:
        """The flags that say which work a plan or a run is of."""
        return {"reset": self.reset, "rescore": self.rescore, "limit": self.limit, "only": self.chosen}

    def validate(self, sweep: Sweep) -> None:
        """Refuse, before any spending, what could only fail after it."""
        if self.check + self.dry_run + self.probe_judge > 1:
            raise SetupError("Choose one of --check, --dry-run and --probe-judge.")
        if (self.check or self.probe_judge) and (self.gated or self.reset or self.rescore):
            raise SetupError("--gate, --margin, --reset and --rescore are for a run, not for --check or --probe-judge.")
        if (self.check or self.probe_judge) and (self.limit or self.only):
            raise SetupError("--limit and --only are for a run. To choose the case of a check, use --case.")
        if self.verify and (self.check or self.probe_judge or self.reset):
            raise SetupError("--verify is for a run or --dry-run that keeps the stored calls.")
        if self.case is not None and not self.check:
            raise SetupError("--case chooses the case of --check. To run some cases alone, use --only.")
        if self.limits and not self.probe_judge:
            raise SetupError("--min-consistency, --max-flip-rate and --max-noise need --probe-judge.")
        check_margin(self.margin, sweep._session.settings.baseline)
        if self.report not in (None, BESIDE_FILE) and Path(str(self.report)).suffix.lower() not in (".md", ".html"):
            raise SetupError(f"--report takes a .md or .html file, not {self.report!r}.")
        for given in (self.csv, self.report, self.side_by_side):
            if given is None or given == BESIDE_FILE:
                continue
            if Path(given).is_dir():
                raise SetupError(f"{given} is a folder. Name a file, or give the flag no value.")
            if sweep._session.spec.cases._read_from(Path(given)):
                raise SetupError(
                    f"{given} holds the sweep's cases, and the export would replace it. Name another file."
                )
            writable(given)


def _print(request: RunFlags, out: TextIO, text: str, data: Any, markdown: str | None = None) -> None:
    if request.format is RunFormat.JSON:
        say(json.dumps(json_safe(data), indent=2, default=str), to=out)
    elif request.format is RunFormat.MARKDOWN:
        # Indented, a code block cannot be closed by anything in it.
        say(markdown or "\n".join(f"    {line}" for line in text.splitlines()), to=out)
    else:
        say(text, to=out)


def _session(sweep: Sweep, request: RunFlags) -> Session:
    """That of the cases that the flags name."""
    return sweep._part(request.limit, request.chosen)


def _verify(session: Session) -> None:
    """What passes is not checked again by the rest of this command."""
    say(f"{wait_for(job := session.verify())}\n")
    board_of(session.spec).proof = job.run.state.freshness.proof


def _dry_run(sweep: Sweep, request: RunFlags, out: TextIO) -> int:
    session = _session(sweep, request)
    proof, redo = board_of(session.spec).take_proof(), request.reset or request.rescore
    state = session.state(proof=proof) if proof and not redo else None
    plan = session.plan(state) if state else sweep.plan(**request.scope)
    names = (
        "name",
        "new_calls",
        "cached_calls",
        "to_check",
        "new_judge_calls",
        "cost",
        "reasons",
        "untracked",
        "arms",
        "evaluators",
    )
    _print(request, out, str(plan), {"format": 1} | {name: getattr(plan, name) for name in names})
    if not request.gated:
        return DONE
    if plan.needs_approval:
        left = "due" if plan.has_calls_due else "to be checked, as --verify does"
        say(f"The gate cannot decide: calls are still {left}.")
        return UNDECIDED
    say(str(gate := (session.result(state) if state else session.stored()).verdict().gate(request.margin)))
    return gate.code


def _check(sweep: Sweep, request: RunFlags, out: TextIO) -> int:
    checked = sweep.check(case=request.case)
    _print(request, out, str(checked), {"format": 1, "ok": checked.ok} | plain(checked))
    return DONE if checked.ok else FAILED


def _probe(sweep: Sweep, request: RunFlags, out: TextIO) -> int:
    probe = sweep.probe_judge(
        outputs=request.probe_outputs, repeats=request.probe_repeats, confirm=False if request.yes else None
    )
    _print(request, out, str(probe), {"format": 1} | probe.to_dict())
    codes = [
        UNDECIDED if probe.accounting.calls < probe.outputs * probe.repeats or not probe.accounting.succeeded else DONE
    ]
    for name, limit in request.limits.items():
        figure = getattr(probe, name)
        if figure.value is None:
            say(f"{name} cannot be held to {limit:g}: it is {figure.state}.")
            codes.append(UNDECIDED)
        elif figure.value < limit if name == "consistency" else figure.value > limit:
            say(f"The probe FAILED: {name} is {figure.value:.3f}, past {limit:g}.")
            codes.append(FAILED)
    return max(codes)


def _write_files(result: EvalResult, request: RunFlags, folder: Path) -> None:
    for given, suffix, write in (
        (request.csv, ".csv", result.to_csv),
        (request.report, ".md", result.report),
        (request.side_by_side, "-side-by-side.md", result.side_by_side),
    ):
        if given is not None:
            path = fresh_path(folder, result.name, suffix) if given == BESIDE_FILE else Path(given)
            try:
                write(path)
            except OSError as error:
                raise SetupError(
                    f"Could not write {path}: {error}. The calls are stored, so trying again is free."
                ) from None
            say(f"Wrote {path}")


def _run(sweep: Sweep, request: RunFlags, folder: Path, out: TextIO) -> int:
    if request.yes:
        say(f"{sweep.plan(**request.scope)}\n")
    halted, resume = False, "What was paid for is stored. To resume"
    try:
        result = sweep.run(
            False if request.yes else None, **request.scope, verify=(request.yes and request.verify) or None
        )
    except (EvalFailureRateError, StoreError) as error:
        if error.result is None:
            raise
        say(str(error).replace("; see `.result`", ""))
        result, halted = error.result, True
        if isinstance(error, StoreError):  # Its own text says how much is stored.
            resume = "To resume once that is mended"
    verdict = result.verdict()
    gate = verdict.gate(request.margin) if request.gated else None
    told = [str(gate)] if gate else []
    _print(
        request,
        out,
        "\n\n".join([str(verdict), *told]),
        verdict.to_dict() | ({"gate": gate} if gate else {}),
        "\n".join([verdict.to_markdown(), *map(inline, told)]),
    )
    _write_files(result, request, folder)
    if halted or not result.complete:
        again = " without --reset or --rescore" * (request.reset or request.rescore)
        say(f"{resume}, run the same command{again}.")
    return UNDECIDED if halted or not result.complete else gate.code if gate else DONE


def perform(sweep: Sweep, request: RunFlags, results: Path, out: TextIO) -> int:
    """Do what the flags ask, and return the exit code."""
    request.validate(sweep)
    try:
        if request.verify and (request.dry_run or not request.yes):  # With --yes, the run itself is the check.
            _verify(_session(sweep, request))
        special = _dry_run if request.dry_run else _check if request.check else _probe if request.probe_judge else None
        return special(sweep, request, out) if special else _run(sweep, request, results, out)
    except Declined as error:
        say(str(error))
        return UNDECIDED if request.gated or request.limits else DONE
