"""Which snapshots answer to each model's name now. What another one answered is due, and is not replayed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from oryxnb._store import check_records, keys
from oryxnb._store.disk import Reader

# Some gateways mix snapshots, so it takes this many replies in a run to show that one of a mix is gone.
_ENOUGH_REPLIES = 20


class Snapshots:
    """What the latest run to ask each model was answered by."""

    def __init__(self, reader: Reader) -> None:
        self.known = {
            fact["model"]: fact for fact in sorted(check_records.facts(reader, "served."), key=lambda f: f["at"])
        }

    def moved(self, served: Mapping[str, Sequence[str]]) -> str | None:
        """What has changed, as a bill names it, if one of these snapshots no longer answers."""
        for model, snapshots in served.items():
            if model in self.known and not set(snapshots).issubset(now := self.known[model]["snapshots"]):
                return f"the model behind {model} (now {', '.join(now)})"
        return None

    def update(
        self, sweep: str, seen: Mapping[str, Counter[str]], just_before: Mapping[str, Counter[str]]
    ) -> Iterator[tuple[str, bytes]]:
        """Take in the replies of a run, and of the one that it continues. Yields the records to store."""
        for model, replies in seen.items():
            known = self.known.get(model, {"snapshots": [], "mixed": False})
            now = replies.keys() | just_before.get(model, ())
            is_mixed = len(now) > len(replies)  # The name went back and forth, so it must not be chased.
            if now <= set(known["snapshots"]) and (known["mixed"] or replies.total() < _ENOUGH_REPLIES):
                continue
            if sorted(now) != known["snapshots"]:
                self.known[model] = {"model": model, "snapshots": sorted(now), "at": keys.new_id(), "mixed": is_mixed}
                yield check_records.fact(sweep, f"served.{keys.digest(model)}", **self.known[model])
