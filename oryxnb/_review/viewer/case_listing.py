"""Which cases the viewer lists, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.run_info import PairJudgement
from oryxnb._labels.disagreements import AnnotatorAnswer, Disagreement
from oryxnb._labels.label_book import AnnotatorLabels, LabelBook, Subject
from oryxnb._metrics import cells
from oryxnb._metrics.judgements import score_of
from oryxnb._metrics.row_values import RowValues
from oryxnb._metrics.slices import groups_of
from oryxnb._review.columns import score_columns
from oryxnb._review.outcomes import Outcomes, Versus, versus_among
from oryxnb._review.viewer.search import RowTexts
from oryxnb._review.wrong_rows import TagsByRow, cases_with, concentrations, group_by_tag, wrong_rows
from oryxnb._stats.intervals import Codes, Mask
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.preference_measure import deciding_preference
from oryxnb._verdict.rules.replies import near_misses

DISPUTED = "label disagreements"
BETWEEN_ARMS = ("disagreements", "regressions", "improvements")
PREFERENCES = ("wins", "losses")
FILTERS = (*BETWEEN_ARMS, *PREFERENCES, "failures", "errors", DISPUTED, "all")
UNTAGGED = ""
NO_FAILURES = "Failures are the outputs that do badly on the metric, and this result has none. Give it metric=."
# The kinds of case that are listed first. "worse" means worse on the main metric.
_SORT_ORDER = ("worse", "regressions", "losses", "errors", "improvements", "wins", "disagreements")


@dataclass(frozen=True, kw_only=True)
class Query:
    """The settings that decide which cases are listed.

    Attributes:
        arms: The arms to show, starting with the baseline.
        transcripts: Whether the search also reads transcripts.
        tag: Keeps only the cases with this tag, or with no tag if `UNTAGGED`.
        only: Keeps only these cases. If a link chose them, it also sets `title`, `rows` and `by_outcome`.
    """

    arms: tuple[str, ...]
    filter: str = FILTERS[0]
    search: str = ""
    transcripts: bool = False
    slice: tuple[str, str] | None = None
    tag: str | None = None
    only: frozenset[str] | None = None
    rows: tuple[int, ...] = ()
    title: str = ""
    by_outcome: bool = False

    @property
    def narrowed(self) -> bool:
        """Whether more than the filter decides what is listed."""
        return bool(self.search.strip() or self.slice) or self.tag is not None or self.only is not None


@dataclass(frozen=True, kw_only=True)
class CaseKinds:
    """The classification of every case and row, for one choice of arms.

    Attributes:
        cases: For each filter, and for "worse" and "better", a mask of the matching cases.
        rows: For each filter, a mask of the relevant rows.
        order: Every case, the most important first.
        interest: Each row's priority: 2 if its repeat has a disagreement or an error, plus 1 for a wrong answer.
    """

    versus: Versus
    cases: dict[str, Mask]
    rows: dict[str, Mask]
    order: Codes
    interest: Codes


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The cases that match a query.

    Attributes:
        matches: For each filter, a mask of the cases that it would list.
        rows: For each filter, a mask of the rows that make those cases match.
        tags: The number of cases that each tag would list.
    """

    cases: Codes
    matches: dict[str, Mask]
    rows: dict[str, Mask]
    tags: dict[str, int]
    kinds: CaseKinds

    @property
    def counts(self) -> dict[str, int]:
        return {name: int(cases.sum()) for name, cases in self.matches.items()}

    def row_to_open(self, filter: str, repeats: Sequence[int]) -> int:
        """Choose the repeat to show: prefer a row that matches the filter, then the highest `interest`."""
        return max(repeats, key=lambda row: (self.rows[filter][row], self.kinds.interest[row]))


class CaseIndex:
    """A result's cases and current labels, with the expensive parts of filtering cached."""

    def __init__(self, book: LabelBook, texts: RowTexts) -> None:
        self.data = data = book.data
        self._book, self.texts, self.row_values = book, texts, RowValues(data)
        self.outcomes = Outcomes(data, self.row_values)
        self.scores = score_columns(data)
        self.wrong = wrong_rows(data)
        self.crashed = data.errored | cells.crashed(data.df)
        self.groups = cache(partial(groups_of, data))
        self.kinds = lru_cache(maxsize=8)(self._kinds)
        self.concentrations = cache(partial(concentrations, data))
        self._cached_labels = cache(book.labels_by)

    @cached_property
    def disputes(self) -> dict[int, list[tuple[Subject, Disagreement]]]:
        """By row, the human labels that disagree with the judge or with each other."""
        by_row: dict[int, list[tuple[Subject, Disagreement]]] = {}
        for subject in self._book.default_subjects():
            for dispute in self._book.disagreements(subject):
                for row in dispute.rows:
                    by_row.setdefault(row, []).append((subject, dispute))
        return by_row

    @cached_property
    def notes(self) -> dict[int, list[AnnotatorAnswer]]:
        """By row, the annotators' answers and notes."""
        by_row: dict[int, list[AnnotatorAnswer]] = {}
        for subject in self._book.default_subjects():
            for row, answers in self._book.notes(subject).items():
                by_row.setdefault(row, []).extend(answers)
        return by_row

    @property
    def annotator_labels(self) -> AnnotatorLabels | None:
        """The current annotator's labels, if the result can be labelled."""
        return self._cached_labels(self._book.annotator)

    @cached_property
    def near_misses(self) -> list[Finding]:
        """The exact matches that fail only on white space, letter case or a code fence."""
        return list(near_misses(self.data))

    @cached_property
    def pairs(self) -> dict[str, list[PairJudgement]]:
        """The pairwise judgements, by case name."""
        by_case: dict[str, list[PairJudgement]] = {}
        for pair in self.data.facts.pairs:
            by_case.setdefault(pair.case_name, []).append(pair)
        return by_case

    def filters(self, arms: Sequence[str]) -> list[str]:
        """Return the filters that apply to these arms."""
        applies = dict.fromkeys(BETWEEN_ARMS, len(arms) > 1)
        applies |= dict.fromkeys(PREFERENCES, len(arms) > 1 and bool(self.pairs))
        applies |= {"failures": self.wrong is not None, DISPUTED: bool(self.disputes)}
        return [name for name in FILTERS if applies.get(name, True)]

    def validate(self, query: Query) -> Query:
        """Return the query without duplicate arms. Raise if it names something that the result does not have."""
        if not isinstance(query.search, str):
            raise ArgumentError(f"search= is the text to find, not {query.search!r:.40}.")
        require_choice("filter", query.filter, FILTERS)
        for arm in query.arms:
            require_choice("arm", arm, self.data.arms)
        if query.slice:
            key, value = query.slice
            require_choice(f"{key} of", value, self.groups(key)[1])
        if query.filter == "failures" and self.wrong is None:
            raise SetupError(NO_FAILURES)
        if query.filter in PREFERENCES and not self.data.facts.preferences and not self.pairs:
            raise SetupError("Wins and losses need a pairwise judge. Give the sweep ev.prefer(...) as an evaluator.")
        return replace(query, arms=tuple(dict.fromkeys(query.arms)))

    def added_cell(self, name: str, row: int) -> Any:
        """Return a row's value in a column that the run added, or None if the frame lacks that column."""
        column = self.data.facts.added.get(name)
        return None if column is None else self.row_values.cell(column, row)

    def row_mask(self, indices: Sequence[int]) -> Mask:
        return np.isin(np.arange(len(self.data.df)), indices)

    def case_rows(self, case: int, *arms: str) -> list[int]:
        """Return the rows of a case in these arms, ordered by arm and repeat."""
        return [row for arm in arms for row in self.row_values.rows(case, self.data.arms.index(arm))]

    def slice_mask(self, key: str, value: str) -> Mask:
        groups, values = self.groups(key)
        return np.equal(groups, values.index(value))

    def _preference_rows(self, versus: Versus) -> tuple[Mask, Mask]:
        """Mark the rows of the pairs in which an arm beat its baseline, and of those in which it lost."""
        data, won, lost = self.data, [], []
        deciding = deciding_preference(data)
        for case, name in enumerate(data.cases if self.pairs else ()):
            for pair in self.pairs.get(name, ()):
                score = score_of(pair)
                if score is None or score == 0.5 or (deciding and pair.name != deciding.name):
                    continue
                winner, loser = (pair.arm, pair.versus) if score > 0.5 else (pair.versus, pair.arm)
                rows = self.case_rows(case, winner, loser)
                both = [row for row in rows if self.row_values.cell(column_names.REP, row) in (pair.rep, None)]
                if versus.get(winner) == loser:
                    won += both
                elif versus.get(loser) == winner:
                    lost += both
        return self.row_mask(won), self.row_mask(lost)

    def _kinds(self, arms: tuple[str, ...]) -> CaseKinds:
        data, outcomes, versus = self.data, self.outcomes, versus_among(self.data, arms)
        in_arms = np.isin(data.arm_codes, [data.arms.index(arm) for arm in arms])
        won, lost = self._preference_rows(versus)
        rows = {
            "wins": won,
            "losses": lost,
            "failures": in_arms & (False if self.wrong is None else self.wrong),
            "errors": in_arms & self.crashed,
            DISPUTED: in_arms & self.row_mask(list(self.disputes)),
        }
        cases = {name: cases_with(data, mask) for name, mask in rows.items()}
        main = [data.main] if data.main else outcomes.measures
        worse = outcomes.changed_cases(outcomes.measures, versus, -1)
        cases |= {
            "all": np.ones(len(data.cases), dtype=bool),
            "worse": outcomes.changed_cases(main, versus, -1),
            "better": outcomes.changed_cases(main, versus, 1),
            "regressions": worse | outcomes.usage_regressions(versus),
            "improvements": outcomes.changed_cases(outcomes.measures, versus, 1),
        }
        if deciding_preference(data):
            cases |= {"worse": cases["losses"], "better": cases["wins"]}
            worse = worse | cases["losses"]
            cases["regressions"] |= cases["losses"]
            cases["improvements"] |= cases["wins"]
        differing = outcomes.differing_rows(versus) | rows["errors"]
        cases["disagreements"] = cases_with(data, differing) | worse | cases["improvements"]
        interest = 2 * outcomes.same_repeat(differing) + outcomes.same_repeat(rows["failures"])
        # The last key sorts first.
        order = np.lexsort([self._single_arm_scores(arms), *(~cases[name] for name in reversed(_SORT_ORDER))])
        return CaseKinds(
            versus=versus, cases=cases, rows=dict.fromkeys(FILTERS, in_arms) | rows, order=order, interest=interest
        )

    def _single_arm_scores(self, arms: tuple[str, ...]) -> np.ndarray:
        """Return a sort key that puts the worst scores first when only one arm is shown."""
        measure = self.data.main
        if len(arms) != 1 or measure is None or measure.is_rate:
            return np.zeros(len(self.data.cases))
        grid = self.data.grid(measure.reading.values, ~self.data.holdout, is_rate=False)
        scores: np.ndarray = measure.metric.direction * grid.means[self.data.arms.index(arms[0])]
        return scores

    def searched_text(self, row: int, tags: TagsByRow) -> str:
        """Return a row's searchable text, without its transcript."""
        remarks = [*tags.get(row, ()), *(answer.note for answer in self.notes.get(row, ()))]
        return "\n".join([self.texts.displayed[row], *map(str.casefold, remarks)])

    def _search(self, query: Query, tags: TagsByRow) -> Mask:
        """Mark the rows that contain the search text."""
        text, rows = query.search.strip().casefold(), range(len(self.data.df))
        matches = np.array([text in self.searched_text(row, tags) for row in rows], dtype=bool)
        if query.transcripts:
            matches |= np.array([text in self.texts.transcript(row) for row in rows], dtype=bool)
        return matches

    def listing(self, query: Query, tags: TagsByRow) -> Listing:
        data, kinds = self.data, self.kinds(query.arms)
        scope = kinds.cases["all"].copy()
        row_scope = self.row_mask(query.rows) if query.rows else kinds.rows["all"]
        if query.slice:
            scope &= self.slice_mask(*query.slice)
        if query.only is not None:
            scope &= np.array([name in query.only for name in data.cases], dtype=bool)
        if query.search.strip():
            matches = self._search(query, tags) & kinds.rows["all"]
            scope, row_scope = scope & cases_with(data, matches), row_scope & matches
        case_masks = {name: scope & kinds.cases[name] for name in FILTERS}
        rows = {name: row_scope & kinds.rows[name] for name in FILTERS}

        all_tags, under_filter = (group_by_tag(data, tags, kinds.rows[name]) for name in ("all", query.filter))
        counts = {
            tag: int((case_masks[query.filter] & cases_with(data, mask)).sum()) for tag, mask in under_filter.items()
        }
        if query.tag is not None:
            for name in FILTERS:
                tagged = group_by_tag(data, tags, kinds.rows[name]).get(query.tag or None, self.row_mask([]))
                case_masks[name], rows[name] = case_masks[name] & cases_with(data, tagged), rows[name] & tagged
        tag_counts = {tag: counts.get(tag, 0) for tag in all_tags if tag}
        if tag_counts and (None in all_tags or None in counts):
            tag_counts[UNTAGGED] = counts.get(None, 0)
        cases = kinds.order[case_masks[query.filter][kinds.order]]
        return Listing(cases=cases, matches=case_masks, rows=rows, tags=tag_counts, kinds=kinds)


def require_choice(noun: str, name: str, choices: Sequence[str]) -> None:
    """Raise a `SetupError` unless `name` is one of `choices`."""
    if name not in choices:
        hint = f" Choose from: {', '.join(choices[:20])}." if choices else ""
        raise SetupError(f"There is no {noun} {name!r}.{did_you_mean(str(name), choices) or hint}")
