"""The list that `load_cases` returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsIndex, overload

from oryxnb._cases import preview
from oryxnb._cases.build import AnyCase
from oryxnb._cases.files import Snapshot


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where cases came from and how they were read.

    Attributes:
        routes: The columns that became the name, inputs, expected value and metadata.
        held_out: Whether these are the `holdout` cases, which run when they are asked for by name.
    """

    source: str | None = None
    routes: dict[str, list[str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    files: tuple[Snapshot, ...] = ()
    held_out: bool = False


class CaseList(list[AnyCase]):
    """A list of pydantic-evals `Case` objects that shows as a short preview.

    Attributes:
        excluded: The `holdout` cases, which are withheld from the list. To run them, pass this as `cases=`.
    """

    def __init__(
        self,
        cases: Iterable[AnyCase] = (),
        excluded: list[AnyCase] | None = None,
        origin: Origin | None = None,
    ) -> None:
        super().__init__(cases)
        self.excluded: list[AnyCase] = [] if excluded is None else excluded
        self._origin = origin or Origin()

    def _read_from(self, path: Path) -> bool:
        return any(path.resolve() == file.path.resolve() for file in self._origin.files)

    def stale(self) -> str | None:
        """The name of the case file, or of an `@path` file, whose content has changed since it was loaded."""
        return next((file.name for file in self._origin.files if file.changed()), None)

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> AnyCase: ...
    @overload
    def __getitem__(self, index: slice, /) -> "CaseList": ...
    def __getitem__(self, index: Any, /) -> Any:
        found = super().__getitem__(index)
        return CaseList(found, self.excluded, self._origin) if isinstance(index, slice) else found

    def __repr__(self) -> str:
        return preview.text(self._summary())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return preview.html(self._summary())

    def _summary(self) -> preview.Summary:
        origin = self._origin
        return preview.summarise(self, len(self.excluded), origin.source, origin.routes, origin.notes)
