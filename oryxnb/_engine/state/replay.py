"""Which recorded replies may stand in for a call's requests.

A call's requests are stored under its arm's key, which every edit changes, and then under its *line*, which no edit
does: the arm's name and version, the case's inputs, the repeat, and who asked. A marker lists each key that a name has
had, so the requests of all earlier versions can be found. Another says that an arm had another name until some time.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from oryxnb._core.steps import TARGET
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.rows import Row, RowTable
from oryxnb._engine.state.snapshots import Snapshots
from oryxnb._engine.state.sweep_state import SweepState
from oryxnb._gateway.exchange import snapshots
from oryxnb._gateway.log import by_identity, with_newer
from oryxnb._store import keys, records, requests
from oryxnb._store.disk import Reader
from oryxnb._store.migrations import v26_12_29
from oryxnb._store.records import Record
from oryxnb._store.requests import Request

_ALWAYS = "~"  # Above every id.


class Source(NamedTuple):
    """The requests under one of an arm's names, with ids between these two. `lineage` is the same in all versions."""

    lineage: str
    since: str
    until: str


class Asker(NamedTuple):
    """An arm's target, or one evaluator on that arm's outputs. Its first source is under the arm's present name."""

    arm: int
    sources: tuple[Source, ...]
    is_target: bool

    @property
    def lineage(self) -> str:
        return self.sources[0].lineage


class Offer(NamedTuple):
    """The recorded replies for one call.

    Attributes:
        replies: For each request's identity, the newest reply to each of its occurrences.
        latest: The requests of the record that it is most likely to follow, if that has all that were sent.
    """

    replies: Mapping[str, Sequence[Request]]
    latest: Sequence[Request] = ()


class Replays:
    """The store's recorded replies for one sweep, as they were when this was made."""

    def __init__(self, state: SweepState, reader: Reader) -> None:
        self._state, self._reader = state, reader
        # By lineage, each key that an arm has had, with what it watched then.
        self._arm_keys = defaultdict[str, dict[str, dict[str, str]]](dict)
        self._filled_in: list[tuple[str, bytes]] = []
        self._snapshots, self._ignore = Snapshots(reader), ignored_headers(state.spec)
        self._lines = cache(lambda key: {each.split("/")[2] for each, _ in reader.sizes(keys.under(keys.REQUEST, key))})
        # The id before which an arm's replies no longer count, since the user asked for fresh ones.
        self._since: dict[str, str] = {}
        self._renames = defaultdict[str, list[tuple[str, str]]](list)
        for marker in records.read(reader, f"{keys.REPLAY}/"):
            _, arm_key, name = marker.key.split("/")
            if "before" in marker.body:
                self._since[name] = max(self._since.get(name, ""), marker.body["before"])
            elif "was" in marker.body:
                self._renames[marker.body["name"]].append((marker.body["was"], marker.body["until"]))
            else:
                self._arm_keys[name][arm_key] = marker.body.get("watched") or self._once_watched(marker)

    def _once_watched(self, marker: Record) -> dict[str, str]:
        """What an old marker lacks. The next run stores it, since it replaces the note that this comes from."""
        for arm in self._state.arms:
            if watched := v26_12_29.once_watched(marker, arm.note, arm.identity.watched):
                self._filled_in.append(records.pack(marker.key, {"watched": watched}))
                return watched
        return {}

    def asker(self, arm: int, name: str = TARGET, evaluator: Identity | None = None) -> Asker:
        own = self._state.arms[arm]
        versions = [own.identity.manifest.get("version")]
        if evaluator:
            versions += [evaluator.manifest.get("version"), evaluator.manifest.get("scorer_version")]
        scores, redo, names = evaluator is not None, self._state.redo, self._names_of(arm)
        resets = [
            self._since.get(_redone(own.name, scores), ""),
            redo.before if redo and (redo.calls or scores) else "",
        ]
        sources = (
            Source(keys.digest(was, name, versions), max(*resets, self._since.get(_redone(was, scores), "")), until)
            for was, until in names.items()
        )
        return Asker(arm, tuple(sources), is_target=not scores)

    def _names_of(self, arm: int) -> dict[str, str]:
        """The names that an arm has had, each with the id until which it had that one."""
        own = self._state.arms[arm]
        names, due = {own.name: _ALWAYS}, [own.name]
        while due:
            for was, until in self._renames.get(name := due.pop(), ()):
                # Two arms that are alike are an A/A test, and must not share replies.
                is_twin = any(each.name == was and each.identity.key == own.identity.key for each in self._state.arms)
                if names.get(was, "") < until <= names[name] and not is_twin:
                    names[was] = until
                    due.append(was)
        return names

    def _places(self, asker: Asker) -> Iterator[tuple[Source, str]]:
        """Each source with the arm's keys that it has requests under, but for those from before `watch=` moved."""
        arm = self._state.arms[asker.arm]
        for source in asker.sources if self._state.spec.replay else ():
            for key, watched in self._arm_keys.get(source.lineage, {}).items():
                if watched == arm.identity.watched or key == arm.key or not asker.is_target:
                    yield source, key

    def _keys_of(self, asker: Asker) -> set[str]:
        return {key for _, key in self._places(asker)}

    def has_replies(self, asker: Asker, row: Row) -> bool:
        return any(self._line(source.lineage, row) in self._lines(key) for source, key in self._places(asker))

    def possible(self, asker: Asker) -> bool:
        """Whether any of its requests might be replayed from before this bill's reset or rescore, if it has one."""
        redo = self._state.redo
        return bool(self._keys_of(asker)) and not (redo and asker.sources[0].since >= redo.before)

    def after_edit(self, asker: Asker) -> bool:
        """Whether some of the replies that it might be given were made by another version of its arm."""
        return self.possible(asker) and self._keys_of(asker) != {self._state.arms[asker.arm].key}

    def marker(self, asker: Asker) -> tuple[str, bytes]:
        """What to store with its first requests."""
        arm = self._state.arms[asker.arm]
        return records.pack(keys.under(keys.REPLAY, arm.key, asker.lineage), {"watched": arm.identity.watched})

    def first_markers(self) -> list[tuple[str, bytes]]:
        """What a run stores first. That of a reset or a rescore has the run which takes up after it ask afresh too."""
        if (redo := self._state.redo) is None:
            return self._filled_in
        return [
            records.pack(keys.under(keys.REPLAY, arm.key, _redone(arm.name, scores)), {"before": redo.before})
            for arm in self._state.arms
            for scores in ((True, False) if redo.calls else (True,))
        ]

    def new_key(self, asker: Asker | None, row: Row) -> str:
        """Where to store a call's requests. With no asker, they are never replayed."""
        line = self._line(asker.lineage, row) if asker else "once"
        return keys.under(keys.REQUEST, self._state.arms[row.arm].key, f"{line}/{keys.new_id()}")

    def _line(self, lineage: str, row: Row) -> str:
        return keys.text_digest(lineage, self._state.slot(row))

    def offer(self, asker: Asker | None, row: Row, after: str = "", own: str = "") -> Offer:
        """The replies in records with an id `after` this. Those under the key `own` come before all others."""
        if not (self._arm_keys or own):
            return Offer({})
        found = []
        for (lineage, since, until), arm_key in self._places(asker) if asker else ():
            prefix = keys.under(keys.REQUEST, arm_key, f"{self._line(lineage, row)}/")
            found += [each for each in records.read(self._reader, prefix) if max(since, after) < each.id < until]
        if own and all(each.key != own for each in found) and (body := records.read_one(self._reader, own)):
            found.append(Record(own, body))
        offer = Offer({})
        for record in sorted(found, key=lambda record: (record.key == own, record.id)):
            sent = [each.read_reply(self._reader) for each in requests.entries(record.body)]
            current = (request for request in sent if not self._snapshots.moved(snapshots([request])))
            latest = [each for each in sent if not (each.earlier or each.error or record.body.get("partial"))]
            offer = Offer(with_newer(offer.replies, by_identity(current, self._ignore)), latest)
        return offer


def ignored_headers(spec: Spec) -> frozenset[str]:
    return frozenset(name.lower() for name in spec.ignore)


def _redone(arm: str, scores: bool) -> str:
    return keys.digest("redone", arm, scores)


def listed(table: RowTable) -> Iterator[tuple[str, str, int, str, str, int]]:
    """Where the requests behind each row are, for `StoredTranscripts`."""
    for row in table.rows:
        if row.call is None:
            continue
        for place, record in enumerate((row.call, *row.scores)):
            if record is not None and record.requests:
                by = row.uses[place - 1].name if place else TARGET
                case = str(table.cases[row.case].name)
                yield table.arms[row.arm].name, case, row.rep, by, record.transcript, record.requests


def listing(state: SweepState) -> list[tuple[str, str, int, str, str, int]]:
    """The same for a sweep, where a pair's judgement stands once, with the row whose output was shown first."""
    found, seen = list(listed(state.table)), set[str]()
    for pair in state.pairs.all:
        for prefix, row, _ in state.pairs.showings(pair):
            if (record := state.pairs.records.get(prefix)) and record.requests and prefix not in seen:
                seen.add(prefix)
                arm, case = state.arms[row.arm].name, str(state.spec.cases[row.case].name)
                found.append((arm, case, row.rep, pair.judge.name, record.transcript, record.requests))
    return found
