"""What a count counts, so that a sentence, a table and the viewer all draw on the same thing."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Some cases, with the arms in which they were counted. A link to it opens exactly these.

    Attributes:
        cases: Their names, each once. Only cases that have rows can be opened.
        arms: The arms that the count is about; empty for every arm.
        baseline: The arm that they were compared with, if any. It is shown first.
        by_outcome: Whether the cases were picked for how an arm did on them, unlike those of a slice.
    """

    cases: tuple[str, ...] = ()
    arms: tuple[str, ...] = ()
    baseline: str | None = None
    by_outcome: bool = True

    def __len__(self) -> int:
        return len(self.cases)
