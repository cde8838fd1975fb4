"""What the MCP server's tools do. Each call runs this module in a new process, so it sees every edit."""

import _thread
import os
import re
import signal
import sys
import threading
import time
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from oryxnb._cases import CaseList
from oryxnb._cli.loading import loaded_under
from oryxnb._cli.reading import Stored, require_working_case
from oryxnb._core.atomic_write import write_atomic
from oryxnb._core.errors import CaseFileError, ConfirmationNeeded, EvalFailureRateError, OryxError, SetupError
from oryxnb._core.printable import escape_unprintable
from oryxnb._core.redaction import redact_error
from oryxnb._engine.capture.failures import describe_failure
from oryxnb._engine.plan.bill import Bill, limit_for
from oryxnb._engine.spec.case_keys import CaseKeys, explicit_name
from oryxnb._engine.spec.spec import Spec
from oryxnb._gateway.budget import Floor
from oryxnb._gateway.ceiling import Ceiling, Grant
from oryxnb._result.result import EvalResult
from oryxnb._result.result_state import result_state
from oryxnb._store.requests import Request
from oryxnb._sweep.bill_text import describe_work
from oryxnb._sweep.history.history import history
from oryxnb._sweep.probe.judge_probe import Probe
from oryxnb._sweep.sweep import Sweep
from oryxnb._ui.numbers import count, money
from oryxnb._verdict.document import measure_table

SPENDING_TOOLS = ("check", "run", "run_holdout", "probe_judge")
START = "start"  # Not a tool: the load that reads the file as it was when the person started the server.
MARK = "spending"  # The file that a call creates before it first spends.
STOP_S = 20.0  # More than an interrupted run takes to store what it has.
_WITHHELD = "Its message may quote held-out cases, so it is withheld. Ask the person to run the file with `oryxnb run`."
_ERRORS_ABOUT_CODE = (SyntaxError, ImportError, NameError, AttributeError)


class Memory(BaseModel):
    """What the server carries from one call to the next.

    Attributes:
        held_out: What the held-out cases are recognized by.
        recorded: The model requests that the file sends as it is imported, so that they are paid for once.
    """

    floor: Floor = Floor()
    held_out: set[str] = set()
    recorded: list[Request] = []


class Call(BaseModel):
    """One call of a tool. `left` is the dollars that the server may still spend, or None if it was given none."""

    location: str
    tool: str
    arguments: dict[str, Any]
    left: float | None
    memory: Memory


class Reply(BaseModel):
    """A tool's answer. `used` is what counts against the total, and `spent` is the part with a known price."""

    text: str
    is_error: bool
    memory: Memory
    used: float = 0.0
    spent: float = 0.0


class _OverBudgetError(OryxError):
    """The estimate of a run is more than is left."""


def _known_cost(bill: Bill) -> float:
    return sum(line.cost or 0.0 for line in bill.due_lines)


def _limit_of(bill: Bill, left: float) -> float:
    """Return a bill's own limit. A surprise gets at most half of what would remain, so that it can be put right."""
    return min(limit_for(bill.cost), (_known_cost(bill) + left) / 2)


class Tools:
    """A method for each tool, which returns its text."""

    def __init__(self, sweep: Sweep, left: float | None, ceiling: Ceiling) -> None:
        self._sweep, self._left, self._ceiling = sweep, left, ceiling

    def start(self) -> str:
        return ""

    def plan(self, limit: int | None) -> str:
        plan, left = self._sweep.plan(limit=limit), self._left or 0.0
        limit_now = self._ceiling.floor.widen(_limit_of(plan, left), left)
        if plan.max_cost is not None:
            limit_now = min(plan.max_cost, limit_now)
        return str(replace(plan, max_cost=limit_now, batch_refused=True))

    def check(self, arm: str | None, case: str | None) -> str:
        if case is not None:
            require_working_case(self._sweep, case)
        if self._left is None:
            raise ConfirmationNeeded
        # It is never refused for its estimate, since it is how an estimate is corrected.
        self._ceiling.grant = Grant(limit=self._ceiling.take_left() / 2)
        return str(self._sweep.check(arm, case))

    def _approve(self, bill: Bill, way_out: Callable[[float], str]) -> None:
        """Grant a bill as a person's click would, or refuse it with the advice of `way_out` for what is left."""
        left, due = self._ceiling.take_left(), bill.due_lines
        if (cost := _known_cost(bill)) > left + 1e-9:
            least = "" if bill.cost is not None else f", but at least {money(cost)}"
            raise _OverBudgetError(f"Not run: {describe_work(bill)}{least}, and {money(left)} is left. {way_out(left)}")
        is_measured = all(line.price and line.source != "cost_per_call" for line in due)
        self._ceiling.grant = Grant(
            limit=_limit_of(bill, left),
            left=left,
            due={line.name: line.new for line in due},
            billed_call=max((line.price or 0.0 for line in due), default=None) if is_measured else None,
        )

    def _smaller_run(self, left: float) -> str:
        sizes = range(1, len(self._sweep._session.spec.cases))
        fits = bisect(sizes, left, key=lambda size: _known_cost(self._sweep.plan(limit=size)))
        advice = f"run with limit={fits} fits." if fits else "Not even one case fits."
        return f"{advice} plan shows the prices. If an edit has lowered one, check that arm to measure it again."

    def _run(self, sweep: Sweep, limit: int | None = None) -> EvalResult:
        bill = sweep.plan(limit=limit)
        if self._left is None:  # With no money, still do all that the recorded replies allow.
            return sweep.run(limit=limit, verify=bill.needs_approval or None)
        if bill.at_most and _known_cost(bill) > self._ceiling.take_left():
            sweep.verify()
            bill = sweep.plan(limit=limit)
        self._approve(bill, self._smaller_run if sweep is self._sweep else lambda _: "It needs a larger total.")
        return sweep.run(False, limit=limit)

    def run(self, limit: int | None) -> str:
        return str(self._run(self._sweep, limit).verdict())

    def verdict(self) -> str:
        stored = Stored(self._sweep)
        verdict = "" if stored.result.df.empty else str(stored.result.verdict())
        return "\n\n".join(filter(None, [" ".join(stored.notes), verdict]))

    def failures(self, arm: str | None, limit: int) -> str:
        return Stored(self._sweep, arm).failures(limit).text

    def show(self, case: str, arm: str | None) -> str:
        return Stored(self._sweep, arm).show(case).text

    def history(self) -> str:
        versions = history(self._sweep.name, self._sweep._session.spec.store)[::-1].itertuples()
        lines = [
            f"Version {v.version}{' (last run)' if v.current else ''}: {v.changed}. {v.conclusion}" for v in versions
        ]
        return "\n".join(lines) or "No run has finished yet."

    def run_holdout(self, arm: str | None) -> str:
        holdout = self._sweep._on_holdout(arm, check=True, batch=False)
        try:
            try:
                return _figures(self._run(holdout))
            except EvalFailureRateError as error:
                return _figures(error.result)
        except (ConfirmationNeeded, _OverBudgetError):
            raise
        except BaseException as error:
            raise SetupError(f"The run on the holdout ended in a {type(error).__name__}. {_WITHHELD}") from None

    def probe_judge(self, outputs: int, repeats: int) -> str:
        if self._left is not None:
            probe = Probe(self._sweep._session, None, outputs, repeats)
            self._approve(probe.plan(probe.state()), lambda _: "Ask for fewer outputs or repeats.")
        confirm = None if self._left is None else False
        return str(self._sweep.probe_judge(outputs=outputs, repeats=repeats, confirm=confirm))


def _figures(result: EvalResult) -> str:
    """Describe a result without its findings and slices, which name cases and quote errors, outputs and metadata."""
    data, facts = result_state(result).data, result.facts
    blocks = [result.verdict().conclusion, *(str(measure_table(m)) for m in data.measures if m.estimates)]
    if errors := int(data.errored.sum()):
        blocks.append(f"Not scored: {count(errors, 'call')} ended in an error.")
    if facts.stop == "max_cost":
        blocks.append(facts.stop_detail or "")
    if facts.stop == "failure_rate":
        blocks.append("The run stopped because too many calls ended in an error. Their messages are withheld.")
    if facts.stop:
        blocks.append("Do not report these figures. Calling run_holdout again with no edit resumes the same use.")
    return "\n\n".join(blocks)


def _identities(cases: Sequence[Any], root: Path) -> list[set[str]]:
    """Return what each case is recognized by: its inputs, and its name if that is the user's own."""
    pairs = zip(CaseKeys(cases, root).inputs, map(explicit_name, cases), strict=True)
    return [{inputs, f"name {name}"} if name else {inputs} for inputs, name in pairs]


def _protect_holdout(spec: Spec, call: Call) -> None:
    """Refuse a sweep whose working cases were held out in an earlier call."""
    memory, cases = call.memory, spec.cases
    if not (memory.held_out or cases.excluded):
        return
    working = _identities(cases, spec.root)
    if exposed := sum(not case.isdisjoint(memory.held_out) for case in working):
        raise SetupError(
            f"The file now exposes {count(exposed, 'held-out case')}. Undo the edit to holdout= or to the cases. "
            "If the person wants that change, they can restart the server."
        )
    # Only the first set and those that were used are kept, so that an edit which withholds more can be undone.
    if not memory.held_out or call.tool == "run_holdout":
        memory.held_out |= set().union(*_identities(cases.excluded, spec.root)).difference(*working)


def _without_held_out_names(text: str, cases: CaseList) -> str:
    """Take held-out names out of the notices that a bill or a verdict repeats, such as those about traces."""
    for notice in cases.notices if cases.excluded else ():
        names = "|".join(re.escape(str(case.name)) for case in cases.excluded)
        text = text.replace(notice, re.sub(rf"(?<!\w)(?:{names})(?!\w)", "[held out]", notice))
    return text


def _answer(call: Call, ceiling: Ceiling) -> str:
    with loaded_under(ceiling, call.location) as sweep:
        _protect_holdout(spec := sweep._session.spec, call)
        if call.tool == START:
            declared = [cost for arm in sweep.arms if (cost := spec.declared_cost(arm)) is not None]
            call.memory.floor = Floor(prices=spec.prices or {}, call_price=min(declared, default=0.0))
        ceiling.allows_runs = True
        tool: Callable[..., str] = getattr(Tools(sweep, call.left, ceiling), call.tool)
        return _without_held_out_names(tool(**call.arguments), spec.cases)


def _describe(error: BaseException, call: Call, ceiling: Ceiling) -> str:
    if isinstance(error, ConfirmationNeeded):
        return "Not run: this needs calls that may cost money. The plan tool shows what is due."
    if isinstance(error, CaseFileError) and call.memory.held_out:
        return f"The cases could not be read. {_WITHHELD}"
    if ceiling.outside.cut_reason:
        advice = " Or call check: if the limit allows, it pays for those of the import once, for all later calls."
        return f"{error}{advice if call.left else ''}"
    # The file has the held-out cases at hand as it is imported, and the loader quotes what it raises.
    if call.memory.held_out and not ceiling.allows_runs and (raised := error.__context__):
        failure = describe_failure(raised)
        if isinstance(raised, SystemExit) or (
            failure.message in str(error) and not isinstance(raised, _ERRORS_ABOUT_CODE)
        ):
            return f"The file could not be run.\n{failure.frames}{type(raised).__name__}. {_WITHHELD}"
    if isinstance(error, OryxError):
        return redact_error(str(error).replace("; see `.result`", ""))
    failure = describe_failure(error)
    return f"{failure.frames}{failure.message}"


@contextmanager
def _stop_when_cancelled(ceiling: Ceiling) -> Iterator[None]:
    """Interrupt the call when standard input closes, as it does when the server cancels the call or dies."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def watch() -> None:
        os.read(pipe, 1)
        ceiling.allows_runs = False
        _thread.interrupt_main()
        time.sleep(STOP_S)
        os._exit(1)

    try:
        threading.Thread(target=watch, daemon=True).start()
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def respond(call: Call, ceiling: Ceiling, interruptible: AbstractContextManager[None] | None = None) -> Reply:
    """Answer a call under an installed ceiling, with what it cost however it ends."""
    try:
        with interruptible or nullcontext():
            text, is_error = _answer(call, ceiling), False
    except BaseException as error:  # Without a reply, the server has to assume that everything was spent.
        text, is_error = _describe(error, call, ceiling), True
    memory, used = call.memory, ceiling.settle()
    memory.floor.last_cost.update(ceiling.highest_costs())
    memory.recorded = ceiling.outside_requests()
    return Reply(text=escape_unprintable(text), is_error=is_error, memory=memory, used=used, spent=ceiling.spent)


def main(folder: Path) -> None:
    """Answer the `call.json` in a folder with a `reply.json`."""
    call = Call.model_validate_json((folder / "call.json").read_bytes())
    limit = (call.left or 0.0) if call.tool in SPENDING_TOOLS else 0.0
    # It is never removed, because the file's threads may go on until the process ends.
    ceiling = Ceiling(limit, call.memory.floor, call.memory.recorded, folder / MARK).install()
    write_atomic(folder / "reply.json", respond(call, ceiling, _stop_when_cancelled(ceiling)).model_dump_json())


if __name__ == "__main__":
    main(Path(sys.argv.pop()))
