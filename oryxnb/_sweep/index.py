"""A large sweep's bill and frame as its last run left them, so that opening it again reads no records.

It is only a shortcut. Any doubt about it is a miss, and the next run builds it again from the records.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any
from zlib import crc32

import pandas as pd

from oryxnb._core.errors import OryxError
from oryxnb._core.run_info import RunInfo
from oryxnb._core.version import __version__
from oryxnb._engine.plan.added_cases import with_added_cases
from oryxnb._engine.plan.bill import Bill, Line
from oryxnb._engine.plan.itemize import draw_up
from oryxnb._engine.spec.billing import Billings
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.identity import Identity, arm_identity, slot_identity
from oryxnb._engine.state.snapshots import Snapshots
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._fingerprint import Values
from oryxnb._fingerprint.files.digests import Files
from oryxnb._gateway.transcripts import Listing
from oryxnb._metrics.settings import Settings
from oryxnb._result import saved_results
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.writer import write

LEAST_CALLS = 2_000
_LAYOUT = 8  # Raise it when the frame or its facts are made differently.
_FROM_SPEC = ("root", "store", "subset")
_MOST_BYTES = 500_000_000

# The signature has the value of every field of the spec that is not named here.
_IRRELEVANT = {"root", "store", "concurrency", "retries", "max_failure_rate", "executor"}
_IN_IDENTITIES = {"targets", "evaluators", "slots", "watch", "version", "scorer_version"}
_IN_CASES_DIGEST = {"cases", "all_cases", "places"}


def applies(spec: Spec) -> bool:
    given = any(target.outputs is not None for target in spec.targets)
    return spec.calls >= LEAST_CALLS and not (spec.report_evaluators or spec.preferences or spec.race or given)


def _key(spec: Spec, part: str) -> str:
    return keys.under(keys.INDEX, keys.digest(spec.name), part)


def _options_digest(spec: Spec) -> str:
    left_out = _IRRELEVANT | _IN_IDENTITIES | _IN_CASES_DIGEST
    names = [field.name for field in dataclasses.fields(spec) if field.name not in left_out]
    return Values(spec.root).digest({name: getattr(spec, name) for name in names})


def _signature(spec: Spec, reader: Reader) -> str:
    """Everything but the sweep's records and the cases that the bill, the frame and its facts are made from."""

    def described(identity: Identity) -> tuple[Any, ...]:
        return identity.key, identity.code.unread, identity.code.libraries, identity.code.left_out

    arms = [(target.arm.name, target.arm.cells, described(arm_identity(spec, target))) for target in spec.targets]
    billings = Billings(reader)
    scorers = [
        (slot.name, slot.gates, slot.rubric, described(identity), repr(slot.billing(billings, "", identity.code)))
        for slot in spec.distinct_slots
        for identity in [slot_identity(spec, slot)]
    ]
    declared_costs = repr([slot.declared_cost for slot in spec.distinct_slots])
    cases = [case.name for case in spec.cases.excluded], spec.cases.notices
    stored = repr(Snapshots(reader).known), sorted(billings.reaches.items())
    return keys.digest(_LAYOUT, __version__, _options_digest(spec), arms, scorers, declared_costs, cases, stored)


def _cases_digest(spec: Spec, cases: Iterable[Any]) -> str:
    return Values(spec.root).digest(
        [[c.name, c.inputs, c.expected_output, c.metadata, len(c.evaluators)] for c in cases]
    )


def _stamps(reader: Reader, spec: Spec, prefixes: list[str]) -> list[list[Any]]:
    return [reader.stamp(prefix) for prefix in (*prefixes, keys.under(keys.RUN, keys.digest(spec.name)))]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recalled:
    """What the index holds. The frame and the list of requests are decoded only when they are needed.

    Attributes:
        block: The frame, or nothing where cases have been added since.
    """

    bill: Bill
    block: bytes = b""
    requests: Sequence[tuple[str, Any]] = ()

    def frame(self) -> tuple[pd.DataFrame, RunInfo, Callable[[], Listing] | None]:
        """The frame, its facts, and what reads the list of its requests if it has any."""
        df, settings = saved_results.load(self.block)
        return df, settings.facts, self._listing if self.requests else None

    def _listing(self) -> Listing:
        return [row for each in records.unpack(self.requests) for row in each.body["rows"]]


def _bill_as_json(bill: Bill) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(bill).items() if name not in _FROM_SPEC}


def _bill_from_json(stored: dict[str, Any], spec: Spec) -> Bill:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
    }
    fields |= {name: tuple(Line(**line | {"edits": ()}) for line in stored[name]) for name in ("arms", "evaluators")}
    return Bill(**fields, **{name: getattr(spec, name) for name in _FROM_SPEC})


def recall(spec: Spec) -> Recalled | None:
    with suppress(OryxError), records.reading(spec.store) as reader:
        about = records.read_one(reader, _key(spec, "about"))
        # The cheapest doubts first: after a miss, the time spent here is lost.
        if not about or about["signature"] != _signature(spec, reader) or Files(spec.root).changed(about["files"]):
            return None
        known = set(about["names"])
        added = [place for place, case in enumerate(spec.cases) if case.name not in known]
        if len(spec.cases) - len(added) != len(known) or about["stamps"] != _stamps(reader, spec, about["prefixes"]):
            return None
        if about["cases"] != _cases_digest(spec, (case for case in spec.cases if case.name in known)):
            return None
        bill = _bill_from_json(about["bill"], spec)
        if added:
            longer = with_added_cases(bill, spec, added, reader)
            return Recalled(bill=longer) if longer else None
        blocks = [block for _, block in reader.scan(_key(spec, "frame")) if type(block) is bytes]
        if [*map(crc32, blocks)] == [about["crc"]]:
            requests = reader.scan(_key(spec, "requests")) if about["requests"] else []
            return Recalled(bill=bill, block=blocks[0], requests=requests)
    return None


def remember(state: SweepState, df: pd.DataFrame, facts: RunInfo, listing: Listing, made: int) -> None:
    """`made` counts the records that this run added. Any others are another process's, which the frame lacks."""
    spec, files, bill = state.spec, dict[str, str](), draw_up(state, state.spec.baseline)
    # Only retries may be due. After a reset, their reason would outlive it.
    if bill.has_untried or (state.redo and not bill.is_empty) or state.freshness.unread or state.freshness.doubts:
        return
    for record in state.records():
        if record.files or record.held:
            files |= {**record.files, **record.held}
    with suppress(OryxError):
        with records.reading(spec.store) as reader:
            stamps, signature = _stamps(reader, spec, list(state.scanned)), _signature(spec, reader)
        if sum(count for count, *_ in stamps[:-1]) != sum(state.scanned.values()) + made:
            return
        block = saved_results.as_bytes(df, Settings(facts=dataclasses.replace(facts, notes=())))
        about: dict[str, Any] = {
            "signature": signature,
            "prefixes": list(state.scanned),
            "stamps": stamps,
            "files": files,
            "names": [case.name for case in spec.cases],
            "cases": _cases_digest(spec, spec.cases),
            "bill": _bill_as_json(bill),
        }
        # Last, since a cell may be running meanwhile, and the signature is of the code as it is now.
        edited = any(identity.edited() for identity in state.identities)
        if not edited and len(block) <= _MOST_BYTES:
            described = records.pack(_key(spec, "about"), about | {"crc": crc32(block), "requests": bool(listing)})
            listed = records.pack(_key(spec, "requests"), {"rows": listing})
            write(spec.store, [described, listed, (_key(spec, "frame"), block)])
