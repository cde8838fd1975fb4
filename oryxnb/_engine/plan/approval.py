"""What a run has been allowed to spend on."""

from typing import NamedTuple


class Approval(NamedTuple):
    """Work that is not approved sends no model request.

    Attributes:
        billed: Whether the work that the bill shows as billed may be done.
        unlisted: Whether work that it shows as free may spend too.
        limit: The dollars at which to pause and ask again. `max_cost`, if there is one, takes its place.
        replays: Whether work that is due may run as far as its recorded replies go.
    """

    billed: bool
    unlisted: bool = False
    limit: float | None = None
    replays: bool = False

    @property
    def checks(self) -> bool:
        """Whether stored work may be run on its recorded replies."""
        return self.billed or self.replays


FREE_WORK = Approval(billed=False)
CHECKING = Approval(billed=False, replays=True)
ANY_WORK = Approval(billed=True, unlisted=True)
