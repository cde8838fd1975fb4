"""Maps records to sweeps: what a store holds for each sweep, what an export includes, and what pruning removes.

Labels are stored elsewhere, and are never touched.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._store import keys, kinds, records, runs
from oryxnb._store.disk import Reader
from oryxnb._store.versions import Versions


@dataclass(kw_only=True)
class SweepEntry:
    """A sweep in a store. `arms` has the keys of every version of its arms and pair judges."""

    name: str
    arms: set[str] = field(default_factory=set)


class Inventory:
    """A snapshot of a store's keys.

    Attributes:
        sizes: The size of each record in bytes.
        sweeps: The store's sweeps, by name. Two sweeps may have the same arm.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.sizes = dict(reader.sizes())
        self._by_owner = defaultdict[tuple[str, str], list[str]](list)
        for key in self.sizes:
            kind, owner, *_ = f"{key}/".split("/")
            self._by_owner[kind, owner].append(key)
        sweeps: dict[str, SweepEntry] = {}
        for record in records.read(reader, f"{keys.OWNER}/"):
            name = record.body["sweep"]
            sweeps.setdefault(name, SweepEntry(name=name)).arms.add(record.key.split("/")[1])
        self.sweeps = dict(sorted(sweeps.items()))
        # For each record, the shared records that are kept or exported with it.
        self._shared = defaultdict[str, list[str]](list)
        for spec in kinds.KINDS.values():
            if not (spec.needs or spec.follows):
                continue
            for record in records.iterate(reader, f"{spec.name}/"):
                if spec.needs:
                    self._shared[record.key] += spec.needs(record)
                if spec.follows:
                    self._shared[spec.follows(record)].append(record.key)

    def sweep_entry(self, name: str) -> SweepEntry:
        if name not in self.sweeps:
            hint = did_you_mean(name, self.sweeps)
            raise SetupError(f"The store at {self._reader.folder} holds no sweep called {name!r}.{hint}")
        return self.sweeps[name]

    def size(self, stored_keys: Iterable[str]) -> int:
        return sum(self.sizes[key] for key in stored_keys)

    def keys_of(self, entry: SweepEntry, keep: int = 0) -> set[str]:
        """Return the keys that a sweep uses. With `keep`, only those of its latest versions and current arms."""
        sweep, arms = keys.digest(entry.name), entry.arms
        used = self._owned("sweep", [sweep])
        if keep:
            versions = Versions(self._reader, entry.name).recent
            dropped = [run.run_id for version in versions[keep:] for run in version.runs]
            used -= {keys.under(kind, sweep, run_id) for run_id in dropped for kind in (keys.RUN, keys.ROWS)}
            kept_runs = [run for version in versions[:keep] for run in version.runs]
            # Runs on the holdout are all kept, since they say how often it has been used.
            kept_runs += [run for run in runs.read_runs(self._reader, entry.name) if run.held_out]
            notes = records.read(self._reader, keys.under(keys.NOTE, sweep))
            # A run names its pair judges by fingerprint and not by key, so all pair judges are kept.
            arms = {arm for arm in arms if (keys.PAIR, arm) in self._by_owner}
            arms |= {key for run in kept_runs for key in run.arm_keys.values()}
            arms |= {note.body["key"] for note in notes if "key" in note.body}
        work = self._owned("arm", arms)
        inputs = {key.split("/")[2].partition(".")[0] for key in work if key.startswith(f"{keys.CALL}/")}
        evaluators = {key.split("/")[2] for key in work if key.startswith(f"{keys.SCORE}/")}
        used |= {key for key in work if _belongs_to_sweep(key, sweep, inputs)}
        used |= self._owned("code", arms | evaluators)
        return used | {shared for key in used for shared in self._shared.get(key, ()) if shared in self.sizes}

    def prunable(self, entry: SweepEntry, keep: int) -> set[str]:
        """Return the keys that only this sweep uses, except those of its `keep` latest versions."""
        removable = self.keys_of(entry)
        if keep:
            removable -= self.keys_of(entry, keep)
        for other_entry in self.sweeps.values():
            if other_entry is not entry:
                removable -= self.keys_of(other_entry)
        return removable

    def _owned(self, owner: kinds.Owner, names: Iterable[str]) -> set[str]:
        owned = [kind.name for kind in kinds.KINDS.values() if kind.owner == owner]
        return {key for name in names for kind in owned for key in self._by_owner.get((kind, name), ())}


def _belongs_to_sweep(key: str, sweep: str, inputs: set[str]) -> bool:
    """Whether a record under a sweep's arm or judge belongs to that sweep, since sweeps may share arms and judges."""
    kind, _, third, *_ = f"{key}/".split("/")
    if kind == keys.OWNER:
        return third == sweep
    return kind != keys.PAIR or third in inputs
