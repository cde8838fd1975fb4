"""One viewer's state: what it lists now. Its widgets, its exports and its public front all read this."""

from dataclasses import replace
from typing import Any

from pydantic_evals import Case

from oryxnb._core import column_names
from oryxnb._core.errors import SetupError
from oryxnb._core.run_info import Subset
from oryxnb._core.signals import Signal
from oryxnb._labels.label_book import LabelBook
from oryxnb._labels.tag_book import Tags
from oryxnb._metrics.result_data import ResultData
from oryxnb._metrics.row_values import RowValues
from oryxnb._metrics.selection import Selection
from oryxnb._review.columns import metadata_columns
from oryxnb._review.viewer.browse import BETWEEN_ARMS, PREFERENCES, UNTAGGED, Index, Listing, Query, require
from oryxnb._review.viewer.search import RowTexts


def every_arm(index: Index) -> tuple[str, ...]:
    """The result's arms, starting with its baseline."""
    data = index.data
    return tuple(sorted(data.arms, key=lambda arm: arm != data.baseline))


def _changed_pair(data: ResultData) -> tuple[str, str]:
    """Of combined results, an arm that changed and its earlier self."""
    pairs, known = data.settings.pairs, data.facts.fingerprints
    return next((pair for pair in pairs if known.get(pair[0]) != known.get(pair[1])), pairs[0])


def opening_arms(index: Index) -> tuple[str, ...]:
    """Combined results open on an arm that changed, beside its earlier self, and others on every arm."""
    return _changed_pair(index.data)[::-1] if index.data.settings.pairs else every_arm(index)


def failing_arm(data: ResultData) -> str:
    """The arm whose failures to read first: one that was edited, else the best that is not the baseline."""
    if data.settings.pairs:
        return _changed_pair(data)[0]
    ranked = data.main.ranked if data.main else []
    return next((arm for arm in ranked if arm != data.baseline), data.arms[0])


def opening_filter(index: Index, arms: tuple[str, ...]) -> str:
    """Several arms open on where they differ, and one on what went wrong, if anything did."""
    if len(arms) != 1:
        return "disagreements"
    cases = index.kinds(arms).cases
    return next((name for name in ("failures", "errors") if cases[name].any()), "all")


def _in_order(index: Index, query: Query) -> Query:
    """A checked query, whose arms after the first keep the result's order."""
    query = index.checked(query)
    return replace(query, arms=(*query.arms[:1], *sorted(query.arms[1:], key=index.data.arms.index)))


def query_for(index: Index, title: str, selection: Selection) -> Query:
    """What a link to a selection opens."""
    arms = selection.arms or every_arm(index)
    if selection.baseline is not None:
        arms = (selection.baseline, *arms)
    elif index.data.baseline in arms:
        arms = (index.data.baseline, *arms)
    query = Query(
        arms=arms,
        filter=selection.filter,
        only=frozenset(selection.cases),
        rows=selection.rows,
        title=title,
        by_outcome=selection.by_outcome,
    )
    return _in_order(index, query)


class Browser:
    """`changed` is sent whenever the query is set, by a control or by code."""

    def __init__(self, book: LabelBook, *, everything: bool = False) -> None:
        self.book, self.changed = book, Signal()
        self._texts = RowTexts(book.bare, RowValues(book.bare))
        self._index = Index(book, self._texts)
        self._listed: tuple[Query, Index, Tags, Listing] | None = None
        arms = opening_arms(self._index)
        self.query = Query(arms=arms, filter="all" if everything else opening_filter(self._index, arms))

    @property
    def index(self) -> Index:
        if self._index.data is not self.book.data:
            self._index = Index(self.book, self._texts)
        return self._index

    @property
    def listing(self) -> Listing:
        query, index, tags = self.query, self.index, self.book.tags.now
        known = self._listed
        if known is None or known[0] != query or known[1] is not index or known[2] is not tags:
            known = self._listed = query, index, tags, index.listing(query, tags.by_row)
        return known[3]

    @property
    def names(self) -> list[str]:
        """The listed cases."""
        cases = self.book.bare.cases
        return [cases[case] for case in self.listing.cases.tolist()]

    def change(self, **changes: Any) -> None:
        """Set some fields of the query."""
        if "only" in changes:  # Other cases are no longer those of the count that was followed.
            changes = {"rows": (), "title": "", "by_outcome": False} | changes
        self.query = _in_order(self.index, replace(self.query, **changes))
        self.changed.send()

    def open(self, title: str, selection: Selection) -> None:
        """List exactly these cases, in their own arms."""
        self.change(**vars(query_for(self.index, title, selection)))

    def show_arm(self, arm: str, *, shown: bool) -> None:
        """Add an arm to those shown, or take it away. The result's baseline comes back as the baseline."""
        others = tuple(name for name in self.query.arms if name != arm)
        if not shown:
            self.change(arms=others or (arm,))
        elif arm == self.book.bare.baseline:
            self.change(arms=(arm, *others))
        else:
            self.change(arms=(*others, arm))

    @property
    def narrowing(self) -> str:
        """What picked the listed cases besides the filter, such as "tagged wrong date, language = de"."""
        query = self.query
        parts = [query.title or "chosen cases"] if query.only is not None else []
        if query.tag is not None:
            parts.append("untagged" if query.tag == UNTAGGED else f"tagged {query.tag}")
        if query.slice:
            parts.append(" = ".join(query.slice))
        if query.search.strip():
            parts.append(f'holding "{query.search.strip()}"')
        return ", ".join(parts)

    @property
    def description(self) -> str:
        """All that picked the listed cases, such as "failures in v2, tagged wrong date"."""
        query, versus = self.query, self.listing.kinds.versus
        arms = list(versus) if query.filter in (*BETWEEN_ARMS, *PREFERENCES) and versus else query.arms
        filtered = f"{query.filter} in {', '.join(arms)}"
        if query.filter == "all" or query.title.startswith(filtered):
            return self.narrowing
        return ", ".join(filter(None, [filtered, self.narrowing]))

    @property
    def subset(self) -> Subset | None:
        """How the listed cases were taken from the whole set."""
        query, data = self.query, self.book.bare
        before = data.facts.subset
        if query.filter == "all" and not query.narrowed:
            return before
        # A search reads the outputs, so it too can pick cases for how an arm did.
        by_outcome = query.filter != "all" or query.by_outcome or query.tag is not None or bool(query.search.strip())
        return Subset(
            how="outcome" if by_outcome or (before and before.how == "outcome") else "only",
            cases=len(self.listing.cases),
            of=before.of if before else len(data.cases),
            detail=self.description,
        )

    def listed_cases(self) -> list[Case[Any, Any, Any]]:
        """The sweep's own cases where the result still has them, and otherwise what its frame holds of them."""
        index, data = self.index, self.book.bare
        own = {case.name: case for case in data.settings.cases or ()}
        if all(name in own for name in self.names):
            return [own[name] for name in self.names]
        if not index.parts.has(column_names.INPUT):
            raise SetupError("This result's frame has no `input` column, so there are no cases to save.")
        columns, cases = metadata_columns(data), []
        for case in self.listing.cases.tolist():
            # Combined results may differ in a case, and the latest is the one to keep.
            shown = [row for arm in self.query.arms for row in index.parts.rows(case, data.arms.index(arm))]
            row = shown[-1] if shown else index.parts.first_row(case)
            metadata = {name: cell for name in columns if (cell := index.parts.cell(name, row)) is not None}
            cases.append(
                Case(
                    name=data.cases[case],
                    inputs=index.parts.value(column_names.INPUT, row),
                    expected_output=index.parts.value(column_names.EXPECTED, row),
                    metadata=metadata or None,
                )
            )
        return cases

    def rows_of(self, case: str, arm: str | None) -> list[int]:
        """A case's rows in one arm, or in each that is shown."""
        data, parts = self.book.bare, self.index.parts
        require("case", case, data.cases)
        if arm is not None:
            require("arm", arm, data.arms)
        arms = self.query.arms if arm is None else (arm,)
        rows = [row for name in arms for row in parts.rows(data.case_places[case], data.arms.index(name))]
        if not rows:
            raise SetupError(f"No call was made for {case!r} in {', '.join(arms)}, so it has no output.")
        return rows

    def rows_to_tag(self, case: str, arm: str | None) -> list[int]:
        """The outputs that a tag on a case means: its wrong ones, else those that crashed, else all of them."""
        index, rows = self.index, self.rows_of(case, arm)
        wrong = [row for row in rows if index.wrong is not None and index.wrong[row]]
        return wrong or [row for row in rows if index.crashed[row]] or rows
