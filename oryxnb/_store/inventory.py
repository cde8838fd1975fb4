"""Which records are whose: what a store holds for each sweep, what an export takes, and what pruning removes.

Labels are elsewhere, and never touched.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._store import keys, kinds, records
from oryxnb._store.disk import Reader
from oryxnb._store.versions import Versions


@dataclass(kw_only=True)
class Holding:
    """One sweep's share of a store. `arms` are the keys of every version of its arms and judges of pairs."""

    name: str
    arms: set[str] = field(default_factory=set)


class Inventory:
    """The keys of a store, as they were when this was made.

    Attributes:
        sizes: The bytes that each record takes.
        holdings: By the sweep's name. Two sweeps may hold the same arm.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.sizes = dict(reader.sizes())
        self._by_owner = defaultdict[tuple[str, str], list[str]](list)
        for key in self.sizes:
            kind, owner, *_ = f"{key}/".split("/")
            self._by_owner[kind, owner].append(key)
        found: dict[str, Holding] = {}
        for record in records.read(reader, f"{keys.OWNER}/"):
            name = record.body["sweep"]
            found.setdefault(name, Holding(name=name)).arms.add(record.key.split("/")[1])
        self.holdings = dict(sorted(found.items()))
        # For each record, the shared ones that go wherever it goes.
        self._shared = defaultdict[str, list[str]](list)
        for each in kinds.KINDS.values():
            for record in records.each(reader, f"{each.name}/") if each.needs or each.follows else ():
                if each.needs:
                    self._shared[record.key] += each.needs(record)
                if each.follows:
                    self._shared[each.follows(record)].append(record.key)

    def holding(self, name: str) -> Holding:
        if name not in self.holdings:
            hint = did_you_mean(name, self.holdings)
            raise SetupError(f"The store at {self._reader.folder} holds no sweep called {name!r}.{hint}")
        return self.holdings[name]

    def size(self, stored_keys: Iterable[str]) -> int:
        return sum(self.sizes[key] for key in stored_keys)

    def keys_of(self, holding: Holding, keep: int = 0) -> set[str]:
        """Every record that a sweep uses. With `keep`, only what its latest versions and current arms use."""
        sweep, arms = keys.digest(holding.name), holding.arms
        found = self._owned("sweep", [sweep])
        if keep:
            versions = Versions(self._reader, holding.name).recent
            dropped = [run.run_id for version in versions[keep:] for run in version.runs]
            found -= {keys.under(kind, sweep, run_id) for run_id in dropped for kind in (keys.RUN, keys.ROWS)}
            kept = [run for version in versions[:keep] for run in version.runs]
            notes = records.read(self._reader, keys.under(keys.NOTE, sweep))
            # A run names its judges of pairs by their fingerprints, not by their keys, so all of those stay.
            arms = {arm for arm in arms if (keys.PAIR, arm) in self._by_owner}
            arms |= {key for run in kept for key in run.arm_keys.values()}
            arms |= {note.body["key"] for note in notes if "key" in note.body}
        work = self._owned("arm", arms)
        inputs = {key.split("/")[2].partition(".")[0] for key in work if key.startswith(f"{keys.CALL}/")}
        evaluators = {key.split("/")[2] for key in work if key.startswith(f"{keys.SCORE}/")}
        found |= {key for key in work if _is_of(key, sweep, inputs)}
        found |= self._owned("code", arms | evaluators)
        return found | {shared for key in found for shared in self._shared.get(key, ()) if shared in self.sizes}

    def prunable(self, holding: Holding, keep: int) -> set[str]:
        """The records that only this sweep uses, less those that `keep` spares."""
        doomed = self.keys_of(holding)
        if keep:
            doomed -= self.keys_of(holding, keep)
        for other in self.holdings.values():
            if other is not holding:
                doomed -= self.keys_of(other)
        return doomed

    def _owned(self, owner: kinds.Owner, names: Iterable[str]) -> set[str]:
        owned = kinds.owned_by(owner)
        return {key for name in names for kind in owned for key in self._by_owner.get((kind.name, name), ())}


def _is_of(key: str, sweep: str, inputs: set[str]) -> bool:
    """Whether a record under one of a sweep's arms or judges is that sweep's, since others may share them."""
    kind, _, third, *_ = f"{key}/".split("/")
    if kind == keys.OWNER:
        return third == sweep
    return kind != keys.PAIR or third in inputs
