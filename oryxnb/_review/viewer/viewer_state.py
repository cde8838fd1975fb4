"""The state of a viewer, shared by its widget, its exports and `SideBySide`."""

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
from oryxnb._metrics.selection import Selection
from oryxnb._review.columns import metadata_columns
from oryxnb._review.viewer.case_listing import (
    BETWEEN_ARMS,
    PREFERENCES,
    UNTAGGED,
    CaseIndex,
    Listing,
    Query,
    require_choice,
)
from oryxnb._review.viewer.search import RowTexts
from oryxnb._review.wrong_rows import TagsByRow


def all_arms(index: CaseIndex) -> tuple[str, ...]:
    """Return the result's arms, starting with its baseline."""
    data = index.data
    return tuple(sorted(data.arms, key=lambda arm: arm != data.baseline))


def _changed_pair(data: ResultData) -> tuple[str, str]:
    """Return an arm that changed between combined results, and its earlier version."""
    pairs, fingerprints = data.settings.pairs, data.facts.fingerprints
    return next(((new, old) for new, old in pairs if fingerprints.get(new) != fingerprints.get(old)), pairs[0])


def failing_arm(data: ResultData) -> str:
    """Choose the arm whose failures to show first: an edited arm, or else the best arm besides the baseline."""
    if data.settings.pairs:
        return _changed_pair(data)[0]
    ranked = data.main.ranked if data.main else []
    return next((arm for arm in ranked if arm != data.baseline), data.arms[0])


def _initial_filter(index: CaseIndex, arms: tuple[str, ...]) -> str:
    """Choose disagreements for several arms. For one arm, choose its failures or errors if it has any."""
    if len(arms) != 1:
        return "disagreements"
    cases = index.kinds(arms).cases
    return next((name for name in ("failures", "errors") if cases[name].any()), "all")


def _normalise(index: CaseIndex, query: Query) -> Query:
    """Validate a query, and sort the arms after its first into the result's order."""
    query = index.validate(query)
    return replace(query, arms=(*query.arms[:1], *sorted(query.arms[1:], key=index.data.arms.index)))


def query_for(index: CaseIndex, title: str, selection: Selection) -> Query:
    """Build the query that a link to `selection` opens."""
    arms = selection.arms or all_arms(index)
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
    return _normalise(index, query)


class ViewerState:
    """A viewer's query and the cases that it lists. `changed` is sent whenever a control or code sets the query."""

    def __init__(self, book: LabelBook, *, everything: bool = False) -> None:
        self.book, self.changed = book, Signal()
        self._texts = RowTexts(book.unlabelled)
        self._index = CaseIndex(book, self._texts)
        self._cached: tuple[Query, CaseIndex, Tags, Listing] | None = None
        data = self._index.data
        # Combined results open on a changed arm and its earlier version.
        arms = _changed_pair(data)[::-1] if data.settings.pairs else all_arms(self._index)
        self.query = Query(arms=arms, filter="all" if everything else _initial_filter(self._index, arms))

    @property
    def index(self) -> CaseIndex:
        if self._index.data is not self.book.data:
            self._index = CaseIndex(self.book, self._texts)
        return self._index

    @property
    def row_tags(self) -> TagsByRow:
        return self.book.tags.current.by_row

    @property
    def listing(self) -> Listing:
        query, index, tags = self.query, self.index, self.book.tags.current
        cached = self._cached
        if cached is None or cached[0] != query or cached[1] is not index or cached[2] is not tags:
            cached = self._cached = query, index, tags, index.listing(query, tags.by_row)
        return cached[3]

    @property
    def names(self) -> list[str]:
        """The names of the listed cases."""
        cases = self.book.unlabelled.cases
        return [cases[case] for case in self.listing.cases.tolist()]

    def change(self, **changes: Any) -> None:
        """Set some fields of the query."""
        if "only" in changes:  # The details of the previous link do not apply to other cases.
            changes = {"rows": (), "title": "", "by_outcome": False} | changes
        self.query = _normalise(self.index, replace(self.query, **changes))
        self.changed.send()

    def open(self, title: str, selection: Selection) -> None:
        """List exactly the selection's cases and arms."""
        self.change(**vars(query_for(self.index, title, selection)))

    def show_arm(self, arm: str, *, shown: bool) -> None:
        """Show or hide an arm. The result's baseline becomes the baseline again when it is shown."""
        others = tuple(name for name in self.query.arms if name != arm)
        if not shown:
            self.change(arms=others or (arm,))
        elif arm == self.book.unlabelled.baseline:
            self.change(arms=(arm, *others))
        else:
            self.change(arms=(*others, arm))

    @property
    def narrowing_text(self) -> str:
        """A description of the query without its filter, such as "tagged wrong date, language = de"."""
        query = self.query
        parts = [query.title or "chosen cases"] if query.only is not None else []
        if query.tag is not None:
            parts.append("untagged" if query.tag == UNTAGGED else f"tagged {query.tag}")
        if query.slice:
            parts.append(" = ".join(query.slice))
        if query.search.strip():
            parts.append(f'containing "{query.search.strip()}"')
        return ", ".join(parts)

    @property
    def description(self) -> str:
        """A description of the whole query, such as "failures in v2, tagged wrong date"."""
        query, versus = self.query, self.listing.kinds.versus
        arms = list(versus) if query.filter in (*BETWEEN_ARMS, *PREFERENCES) and versus else query.arms
        filtered = f"{query.filter} in {', '.join(arms)}"
        if query.filter == "all" or query.title.startswith(filtered):
            return self.narrowing_text
        return ", ".join(filter(None, [filtered, self.narrowing_text]))

    @property
    def subset(self) -> Subset | None:
        """How the listed cases were taken from the whole set."""
        query, data = self.query, self.book.unlabelled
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
        """Return the sweep's original cases if the result still has them, or else rebuild them from the frame."""
        index, data = self.index, self.book.unlabelled
        originals = {case.name: case for case in data.settings.cases or ()}
        if all(name in originals for name in self.names):
            return [originals[name] for name in self.names]
        if not index.row_values.has(column_names.INPUT):
            raise SetupError("This result's frame has no `input` column, so there are no cases to save.")
        columns, cases = metadata_columns(data), []
        for case in self.listing.cases.tolist():
            # A case may differ between combined results, so keep its latest version.
            rows = index.case_rows(case, *self.query.arms)
            row = rows[-1] if rows else index.row_values.first_row(case)
            metadata = {name: cell for name in columns if (cell := index.row_values.cell(name, row)) is not None}
            cases.append(
                Case(
                    name=data.cases[case],
                    inputs=index.row_values.value(column_names.INPUT, row),
                    expected_output=index.row_values.value(column_names.EXPECTED, row),
                    metadata=metadata or None,
                )
            )
        return cases

    def rows_of(self, case: str, arm: str | None) -> list[int]:
        """Return a case's rows in `arm`, or in every displayed arm if it is None."""
        data = self.book.unlabelled
        require_choice("case", case, data.cases)
        if arm is not None:
            require_choice("arm", arm, data.arms)
        arms = self.query.arms if arm is None else (arm,)
        rows = self.index.case_rows(data.case_indices[case], *arms)
        if not rows:
            raise SetupError(f"No call was made for {case!r} in {', '.join(arms)}, so it has no output.")
        return rows

    def rows_to_tag(self, case: str, arm: str | None) -> list[int]:
        """Return the rows that tagging a case applies to: its wrong rows, else its crashed rows, else all of them."""
        index, rows = self.index, self.rows_of(case, arm)
        wrong = [row for row in rows if index.wrong is not None and index.wrong[row]]
        return wrong or [row for row in rows if index.crashed[row]] or rows
