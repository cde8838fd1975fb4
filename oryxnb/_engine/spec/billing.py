"""Whether running an evaluator of any kind has to be approved. What is not known to be free does."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, get_args

from oryxnb._core.callables import is_async
from oryxnb._fingerprint.fingerprints import Fingerprint
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader

VERSION = 1
# What an evaluator reached when it ran, the furthest last. "network" includes a process. It is "unsure" where a shared
# worker asked a model meanwhile, perhaps for it.
Reach = Literal["nothing", "unsure", "network", "model"]


def declared_cost(subject: Any) -> Any:
    return getattr(subject, "cost_per_call", None)


@dataclass(kw_only=True, eq=False)
class Billing:
    """What is known of one evaluator's spending.

    Attributes:
        declared: Its own `billed`; or True where what it is says that it asks a model.
        unread: The libraries and objects in its code that are not read.
        has_client: Whether its code reaches a client.
        reach: What it reached in earlier runs.
    """

    key: str
    declared: bool | None
    unread: tuple[str, ...]
    has_client: bool
    reach: Reach | None

    @property
    def self_contained(self) -> bool:
        return not (self.declared or self.unread or self.has_client)

    @property
    def billed(self) -> bool:
        if self.declared or self.reach in ("model", "unsure"):
            return True
        if self.declared is False:
            return False
        return self.reach == "network" or (self.reach is None and not self.self_contained)

    @property
    def is_judge(self) -> bool:
        """Whether there is any sign that it asks a model."""
        return self.billed and bool(self.has_client or self.declared or self.reach in ("network", "model"))

    def update(self, seen: Collection[Reach]) -> list[tuple[str, bytes]]:
        """Take in what its attempts of one run reached, and return the record to store if that is news."""
        known = [*seen, *([self.reach] if self.reach in ("model", "network") else [])]
        reach = max(known, key=get_args(Reach).index, default=None)
        if self.declared or reach in (None, self.reach) or (reach == "nothing" and not self.billed):
            return []
        self.reach = reach
        return [records.pack(keys.under(keys.REACH, self.key), {"version": VERSION, "reach": reach})]


class Billings:
    """Gives out the `Billing` of a sweep's evaluators. `reaches` has what the store knows of each, by its key."""

    def __init__(self, reader: Reader) -> None:
        found = records.read(reader, f"{keys.REACH}/")
        self.reaches = {key.split("/")[1]: body["reach"] for key, body in found if body["version"] <= VERSION}

    def of(self, key: str, code: Fingerprint, subject: Any, function: Any, *, is_judge: bool = False) -> Billing:
        """`subject` is what the user gave, and `function` is what will be called."""
        declared = getattr(subject, "billed", None)
        if not isinstance(declared, bool):
            # A client that is not on the allow-list may use the network unseen, as gRPC does.
            unseen_client = code.paid and bool(code.foreign)
            declared = (is_judge or unseen_client or declared_cost(subject) is not None or is_async(function)) or None
        return Billing(
            key=key, declared=declared, unread=code.foreign, has_client=code.paid, reach=self.reaches.get(key)
        )
