"""What the store remembers of a sweep by name, so that the next bill can say what changed."""

from collections.abc import Collection, Iterator
from statistics import fmean

from oryxnb._engine.bill import costs, scores_by_name
from oryxnb._engine.ledger import Ledger, note_key
from oryxnb._store import keys
from oryxnb._store.records import pack


def updates(ledger: Ledger, arms: Collection[int]) -> Iterator[tuple[str, bytes]]:
    """The notes, of these arms and of the evaluators, that differ from those in the store."""
    spec = ledger.spec
    for index in arms:
        arm, rows = ledger.arms[index], ledger.rows_of(index)
        prices = costs(row.call for row in rows)
        note = {
            "key": arm.key,
            "manifest": arm.identity.manifest,
            "repeats": spec.repeats,
            "finished": all(row.call for row in rows),
            "price": fmean(prices) if prices else None,
        }
        if note != arm.note:
            arm.note = note
            yield pack(note_key(spec.name, "arm", arm.name), note)
            yield pack(keys.under(keys.OWNER, arm.key, keys.digest(spec.name)), {"sweep": spec.name, "arm": arm.name})
    for name, places in scores_by_name(ledger).items() if arms else ():
        found = [record for row, place in places if (record := row.scores[place])]
        row, place = places[0]
        manifest, prices = ledger.scorers[row.uses[place].scorer].identity.manifest, costs(found)
        note = {"manifest": manifest, "price": fmean(prices) if prices else None}
        if found and note != ledger.scorer_notes[name]:
            ledger.scorer_notes[name] = note
            yield pack(note_key(spec.name, "scorer", name), note)


def retirements(ledger: Ledger) -> Iterator[tuple[str, bytes]]:
    """Markers for the records that a reset or rescore sets aside. The records stay, for earlier runs."""
    for arm in ledger.arms:
        if arm.retiring:
            yield pack(keys.under(keys.RETIRED, arm.key, keys.new_id()), {"ids": arm.retiring})
