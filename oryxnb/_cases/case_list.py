"""The list that `load_cases` returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsIndex, overload

from pydantic_evals.evaluators import Evaluator

from oryxnb._cases import chosen, preview
from oryxnb._cases.build import AnyCase
from oryxnb._cases.case_file import Snapshot
from oryxnb._cases.cell_values import is_blank
from oryxnb._core.run_info import Subset


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where cases came from and how they were read.

    Attributes:
        routes: The columns that became the name, inputs, expected value and metadata.
        notices: Warnings that appear on the bill and in the preview.
        notes: Remarks that appear only in the preview.
        evaluators: The file-level evaluators, which are appended to those of every case.
        held_out: Whether these are the `holdout` cases, which run only when they are passed explicitly.
    """

    source: str | None = None
    routes: dict[str, list[str]] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    evaluators: tuple[Evaluator[Any, Any, Any], ...] = ()
    files: tuple[Snapshot, ...] = ()
    held_out: bool = False


class CaseList(list[AnyCase]):
    """A list of pydantic-evals `Case` objects that shows as a short preview.

    Attributes:
        excluded: The `holdout` cases, which are withheld from the list. To run them, pass this as `cases=`.

    Example:
        >>> from oryxnb import load_cases
        >>> cases = load_cases([{"text": "a", "holdout": "no"}, {"text": "b", "holdout": "yes"}])
        >>> len(cases), len(cases.excluded)
        (1, 1)
    """

    def __init__(
        self, cases: Iterable[AnyCase] = (), excluded: list[AnyCase] | None = None, origin: Origin | None = None
    ) -> None:
        super().__init__(cases)
        self.excluded: list[AnyCase] = [] if excluded is None else excluded
        self._origin = origin or Origin()

    def _was_read_from(self, path: Path) -> bool:
        return any(path.resolve() == file.path.resolve() for file in self._origin.files)

    @property
    def notices(self) -> tuple[str, ...]:
        """Warnings to read before paying for these cases, one sentence each. The bill repeats them.

        Example:
            >>> from oryxnb import load_cases
            >>> load_cases([{"question": "2 + 2?", "ideal": "4"}], expected="ideal").notices
            ()
        """
        return self._origin.notices

    def _count_without_expected(self) -> int:
        """Count the cases with no expected value, if other cases have one or the source has a column for it."""
        if self._origin.routes.get("expected") and all(is_blank(case.expected_output) for case in self):
            return len(self)
        missing = sum(case.expected_output is None for case in self)
        return missing if missing < len(self) else 0

    @property
    def evaluators(self) -> tuple[Evaluator[Any, Any, Any], ...]:
        """The evaluators that a dataset file lists for all its cases. They are also appended to each case's.

        Example:
            >>> CaseList().evaluators
            ()
        """
        return self._origin.evaluators

    @property
    def subset(self) -> Subset | None:
        """How these cases were selected, if they were saved from a viewer's filter and so are not a random sample.

        Example:
            >>> CaseList().subset is None
            True
        """
        return chosen.subset_of(self)

    def stale(self) -> str | None:
        """The name of the case file, or of an `@path` file, whose content has changed since it was loaded.

        Example:
            >>> CaseList().stale() is None
            True
        """
        return next((file.name for file in self._origin.files if file.changed()), None)

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> AnyCase: ...
    @overload
    def __getitem__(self, index: slice, /) -> "CaseList": ...
    def __getitem__(self, index: Any, /) -> Any:
        selection = super().__getitem__(index)
        return CaseList(selection, self.excluded, self._origin) if isinstance(index, slice) else selection

    def __repr__(self) -> str:
        return preview.render_text(self._summary())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return preview.render_html(self._summary())

    def _summary(self) -> preview.Summary:
        origin = self._origin
        notes = [*origin.notices, *origin.notes]
        if subset := self.subset:
            how = "by their outcome" if subset.how == "outcome" else "by name"
            total = f" out of {subset.of:,}" if subset.of else ""
            detail = f" ({subset.detail})" if subset.detail else ""
            notes.insert(0, f"Picked {how}{total}{detail}, so they are not a random sample.")
        return preview.summarise(
            self, len(self.excluded), self._count_without_expected(), origin.source, origin.routes, notes
        )
