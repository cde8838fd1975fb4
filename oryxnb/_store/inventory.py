"""What a store holds for each sweep, and what pruning would remove. Labels are elsewhere, and never touched."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from oryxnb._store import keys, records, runs
from oryxnb._store.disk import Reader


@dataclass(kw_only=True)
class Holding:
    """One sweep's share. `arms` are the keys of every version of its arms; sweeps can share one."""

    name: str
    arms: set[str] = field(default_factory=set)
    runs: int = 0
    calls: int = 0
    scores: int = 0
    size: int = 0


def holdings(reader: Reader) -> list[Holding]:
    found: dict[str, Holding] = {}
    for record in records.read(reader, f"{keys.OWNER}/"):
        name = record.body["sweep"]
        found.setdefault(name, Holding(name=name)).arms.add(record.key.split("/")[1])
    counts, sizes = defaultdict[str, Counter[str]](Counter), Counter[str]()
    for key, size in reader.sizes():
        kind, owner, *_ = f"{key}/".split("/")
        counts[owner][kind] += 1
        sizes[owner] += size
    for holding in found.values():
        owners = [keys.digest(holding.name), *holding.arms]
        total = sum((counts[owner] for owner in owners), Counter[str]())
        holding.runs, holding.calls, holding.scores = total[keys.RUN], total[keys.CALL], total[keys.SCORE]
        holding.size = sum(sizes[owner] for owner in owners)
    return sorted(found.values(), key=lambda holding: holding.name)


def prunable(reader: Reader, holding: Holding, keep: int) -> list[tuple[str, int]]:
    """The keys, with their sizes, that only this sweep needs.

    With `keep`, that many of its latest runs stay, with their arms and the arms that it ran last.
    """
    sweep, history = keys.digest(holding.name), runs.listed(reader, holding.name)
    kept = history[-keep:] if keep else []
    needed = {arm for other in holdings(reader) if other.name != holding.name for arm in other.arms}
    needed |= {arm["key"] for run in kept for arm in run["arms"].values()}
    notes = records.read(reader, keys.under(keys.NOTE, sweep)) if keep else []
    needed |= {note.body["key"] for note in notes if "key" in note.body}
    prefixes = [keys.under(kind, arm) for arm in holding.arms - needed for kind in keys.ARM_KINDS]
    if keep:
        prefixes += [
            keys.under(kind, sweep, run["run_id"]) for run in history[:-keep] for kind in (keys.RUN, keys.ROWS)
        ]
    else:
        prefixes += [keys.under(kind, sweep) for kind in keys.SWEEP_KINDS]
        prefixes += [keys.under(keys.OWNER, arm, sweep) for arm in holding.arms & needed]
    return [entry for prefix in prefixes for entry in reader.sizes(prefix)]
