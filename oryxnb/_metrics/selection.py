"""The cases behind a count, so that sentences, tables and the viewer all refer to the same ones."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A set of cases, with the arms in which they were counted. A link to it opens exactly these cases.

    Attributes:
        cases: The distinct case names. Only cases that have rows can be opened.
        rows: The indices of the frame's rows that were counted, so that those repeats open. Empty for whole cases.
        arms: The arms that the count is about; empty for every arm.
        baseline: The arm that they were compared with, if any. It is shown first.
        by_outcome: Whether the cases were picked for how an arm did on them, unlike those of a slice.
        filter: The viewer's filter to open them under. It must list them all.
    """

    cases: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()
    arms: tuple[str, ...] = ()
    baseline: str | None = None
    by_outcome: bool = True
    filter: str = "all"

    def __len__(self) -> int:
        return len(self.cases)
