"""A large, finished sweep's frame as one block in the store, so that opening it again reads no records.

It is only a shortcut. Any doubt about it is a miss, and the next run builds it again from the records.
"""

import dataclasses
from contextlib import suppress
from importlib.metadata import version
from typing import Any
from zlib import crc32

import pandas as pd

from oryxnb import _saved
from oryxnb._analysis.settings import Settings
from oryxnb._engine.identity import arm_identity, slot_identity
from oryxnb._engine.ledger import Ledger
from oryxnb._engine.reads import Files
from oryxnb._engine.spec import Spec
from oryxnb._errors import OryxError
from oryxnb._facts import RunFacts
from oryxnb._fingerprint import Values
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.writer import write

LEAST_CALLS = 2_000
_MOST_BYTES = 500_000_000


def applies(spec: Spec) -> bool:
    return spec.calls >= LEAST_CALLS and not spec.report_evaluators


def _key(spec: Spec, part: str) -> str:
    return keys.under(keys.INDEX, keys.digest(spec.name), part)


def _signature(spec: Spec) -> str:
    """Everything outside the store that the frame and its facts are made from."""
    arms = [(t.arm.name, t.arm.cells, i.key, i.code.untracked) for t in spec.targets for i in [arm_identity(spec, t)]]
    scorers = [
        (slot.name, slot.gates, slot.rubric, i.key, i.code.untracked, slot.billed(i.code.paid))
        for slot in spec.distinct_slots
        for i in [slot_identity(spec, slot)]
    ]
    cases = [[c.name, c.inputs, c.expected_output, c.metadata, len(c.evaluators)] for c in spec.cases]
    held_out = [case.name for case in spec.cases.excluded]
    rest = version("oryxnb"), spec.repeats, bool(spec.watch), held_out
    return keys.digest(arms, scorers, Values(spec.root).digest(cases), rest)


def _stamps(reader: Reader, spec: Spec, prefixes: list[str]) -> list[list[Any]]:
    return [reader.stamp(prefix) for prefix in (*prefixes, keys.under(keys.RUN, keys.digest(spec.name)))]


def recall(spec: Spec) -> tuple[pd.DataFrame, RunFacts] | None:
    with suppress(OryxError), records.reading(spec.store) as reader:
        about = records.read_one(reader, _key(spec, "about"))
        if not about or about["signature"] != _signature(spec) or Files(spec.root).changed(about):
            return None
        blocks = [block for _, block in reader.scan(_key(spec, "frame")) if type(block) is bytes]
        if about["stamps"] == _stamps(reader, spec, about["prefixes"]) and [*map(crc32, blocks)] == [about["crc"]]:
            df, settings = _saved.load(blocks[0])
            return df, settings.facts
    return None


def remember(ledger: Ledger, df: pd.DataFrame, facts: RunFacts, made: int) -> None:
    """`made` counts the records that this run added. Any others are another process's, which the frame lacks."""
    spec, files = ledger.spec, dict[str, str]()
    for body in (record.body for row in ledger.rows for record in (row.call, *row.scores) if record):
        if "files" in body or "held" in body:
            files |= body.get("files", {}) | body.get("held", {})
    with suppress(OryxError):
        with records.reading(spec.store) as reader:
            stamps = _stamps(reader, spec, list(ledger.scanned))
        edited = any(identity.edited() for identity in ledger.identities)
        if edited or sum(count for count, *_ in stamps[:-1]) != sum(ledger.scanned.values()) + made:
            return
        block = _saved.as_bytes(df, Settings(facts=dataclasses.replace(facts, notes=())))
        about = {"signature": _signature(spec), "prefixes": list(ledger.scanned), "stamps": stamps, "files": files}
        if len(block) <= _MOST_BYTES:
            described = records.pack(_key(spec, "about"), about | {"crc": crc32(block)})
            write(spec.store, [described, (_key(spec, "frame"), block)])
