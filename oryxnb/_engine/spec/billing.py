"""Decides whether running an evaluator needs approval. It does unless the evaluator is known to be free."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, get_args

from oryxnb._core.callables import is_async
from oryxnb._fingerprint.fingerprints import Fingerprint
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader

VERSION = 1
# What an evaluator contacted when it ran, from the least to the most likely to cost money. "network" includes starting
# a process. "unsure" means that a shared worker called a model meanwhile, possibly on the evaluator's behalf.
Reach = Literal["nothing", "unsure", "network", "model"]


def declared_cost(subject: Any) -> Any:
    return getattr(subject, "cost_per_call", None)


@dataclass(kw_only=True, eq=False)
class Billing:
    """What is known about whether one evaluator costs money.

    Attributes:
        declared: The evaluator's `billed` attribute if it has one, else True if it looks like a judge, else None.
        unread: The libraries and objects in its code that the fingerprint could not read.
        has_client: Whether its code uses a model client.
        reach: What it contacted in earlier runs.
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
        """Whether the evaluator is billed and there is any sign that it calls a model."""
        return self.billed and bool(self.has_client or self.declared or self.reach in ("network", "model"))

    def update(self, observed: Collection[Reach]) -> list[tuple[str, bytes]]:
        """Update `reach` from the attempts of one run, and return the record to store if it changed."""
        reaches = list(observed)
        if self.reach in ("model", "network"):
            reaches.append(self.reach)
        reach = max(reaches, key=get_args(Reach).index, default=None)
        if self.declared or reach in (None, self.reach) or (reach == "nothing" and not self.billed):
            return []
        self.reach = reach
        return [records.pack(keys.under(keys.REACH, self.key), {"version": VERSION, "reach": reach})]


class BillingRegistry:
    """Builds the `Billing` of a sweep's evaluators. `reaches` has the stored `Reach` of each, by its key."""

    def __init__(self, reader: Reader) -> None:
        stored = records.read(reader, f"{keys.REACH}/")
        self.reaches = {key.split("/")[1]: body["reach"] for key, body in stored if body["version"] <= VERSION}

    def of(self, key: str, code: Fingerprint, subject: Any, function: Any, *, is_judge: bool = False) -> Billing:
        """Build a `Billing`. `subject` is the object that the user passed, and `function` will be called."""
        declared = getattr(subject, "billed", None)
        if not isinstance(declared, bool):
            # A client that is not on the allow-list may use the network unseen, as gRPC does.
            unseen_client = code.paid and bool(code.unread_code)
            looks_billed = is_judge or unseen_client or declared_cost(subject) is not None or is_async(function)
            declared = True if looks_billed else None
        return Billing(
            key=key, declared=declared, unread=code.unread_code, has_client=code.paid, reach=self.reaches.get(key)
        )
