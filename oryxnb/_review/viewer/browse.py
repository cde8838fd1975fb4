"""Which cases the viewer lists, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from oryxnb._core import column_names
from oryxnb._core.errors import ArgumentError, SetupError, did_you_mean
from oryxnb._core.run_info import PairJudgement
from oryxnb._labels.disagreements import Disagreement, Said
from oryxnb._labels.label_book import Given, LabelBook, Subject
from oryxnb._metrics import cells
from oryxnb._metrics.judgements import score_of
from oryxnb._metrics.row_values import RowValues
from oryxnb._metrics.slices import groups_of
from oryxnb._review.columns import score_columns
from oryxnb._review.outcomes import Outcomes, Versus, versus_among
from oryxnb._review.viewer.search import RowTexts
from oryxnb._review.wrong_rows import ArmFailures, TagsByRow, arm_failures, by_tag, cases_with, wrong_rows
from oryxnb._stats.intervals import Codes, Mask
from oryxnb._verdict.findings import Finding
from oryxnb._verdict.preferences.figures import deciding_preference
from oryxnb._verdict.rules.replies import near_misses

DISPUTED = "label disagreements"
BETWEEN_ARMS = ("disagreements", "regressions", "improvements")
PREFERENCES = ("wins", "losses")
FILTERS = (*BETWEEN_ARMS, *PREFERENCES, "failures", "errors", DISPUTED, "all")
UNTAGGED = ""
NO_FAILURES = "Failures are the outputs that do badly on the metric, and this result has none. Give it metric=."
# What the list starts with. "worse" and "better" are on the metric itself.
_ORDER = ("worse", "regressions", "losses", "errors", "improvements", "wins", "disagreements")


@dataclass(frozen=True, kw_only=True)
class Query:
    """What to list.

    Attributes:
        arms: Those to show, starting with the baseline.
        transcripts: Whether the search reads them too.
        tag: Only cases that have it; `UNTAGGED` for those that have none.
        only: The cases that a count led to. `title` names it, and `rows` and `by_outcome` are its selection's.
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

    def lists_like(self, other: "Query") -> bool:
        """Whether the two differ at most in their arms."""
        return replace(self, arms=other.arms) == other


@dataclass(frozen=True, kw_only=True)
class Kinds:
    """What sets each case apart among some arms.

    Attributes:
        cases: For each filter, and for "worse" and "better", whether it takes each case in.
        rows: For each filter, the rows that it is about.
        order: Every case, those that matter most first.
        interest: For each row, how much its repeat has to show: arms that differ or an error, then a wrong answer.
    """

    versus: Versus
    cases: dict[str, Mask]
    rows: dict[str, Mask]
    order: Codes
    interest: Codes


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The cases that answer a query.

    Attributes:
        listed: For each filter, whether it would list each case.
        rows: For each filter, the rows for which it would list them.
        tags: How many cases each tag would give.
    """

    cases: Codes
    listed: dict[str, Mask]
    rows: dict[str, Mask]
    tags: dict[str, int]
    kinds: Kinds

    @property
    def counts(self) -> dict[str, int]:
        return {name: int(cases.sum()) for name, cases in self.listed.items()}

    def row_to_open(self, filter: str, repeats: Sequence[int]) -> int:
        """Of a case's rows in one arm: one for which it is listed, and of those the first with the most to show."""
        return max(repeats, key=lambda row: (self.rows[filter][row], self.kinds.interest[row]))


class Index:
    """A result's cases with its labels as they are now, ready to be filtered. What takes time is done once."""

    def __init__(self, book: LabelBook, texts: RowTexts) -> None:
        self.data = data = book.data
        self._book, self.texts, self.parts = book, texts, RowValues(data)
        self.outcomes = Outcomes(data, self.parts)
        self.scores = score_columns(data)
        self.wrong = wrong_rows(data)
        self.crashed = data.errored | cells.crashed(data.df)
        self.groups = cache(lambda key: groups_of(data, key))
        self.kinds = lru_cache(maxsize=8)(self._kinds)
        self.failures, self._given = cache(self._failures), cache(self._given_by)

    def _failures(self, arm: str) -> ArmFailures:
        if self.wrong is None:
            raise SetupError(NO_FAILURES)
        return arm_failures(self.data, self.wrong, arm)

    @cached_property
    def disputes(self) -> dict[int, list[tuple[Subject, Disagreement]]]:
        """By row: where people's labels differ from the judge's answer, or from each other."""
        found: dict[int, list[tuple[Subject, Disagreement]]] = {}
        for subject in self._book.offered_subjects():
            for dispute in self._book.disagreements(subject):
                for row in dispute.rows:
                    found.setdefault(row, []).append((subject, dispute))
        return found

    @cached_property
    def notes(self) -> dict[int, list[Said]]:
        """By row: what people answered, with their notes."""
        found: dict[int, list[Said]] = {}
        for subject in self._book.offered_subjects():
            for row, said in self._book.notes(subject).items():
                found.setdefault(row, []).extend(said)
        return found

    @property
    def given(self) -> Given | None:
        """The own labels of the person at the screen, where a result offers labelling."""
        return self._given(self._book.annotator)

    def _given_by(self, annotator: str | None) -> Given | None:
        metric = self._book.offered()
        return self._book.given(metric, annotator) if metric and annotator else None

    @cached_property
    def near_misses(self) -> list[Finding]:
        """The exact matches that fail only on white space, letter case or a code fence."""
        return list(near_misses(self.data))

    @cached_property
    def pairs(self) -> dict[str, list[PairJudgement]]:
        """By case: what pairwise judges said."""
        found: dict[str, list[PairJudgement]] = {}
        for pair in self.data.facts.pairs:
            found.setdefault(pair.case_name, []).append(pair)
        return found

    def filters(self, arms: Sequence[str]) -> list[str]:
        """Those that can mean something for these arms."""
        offered = dict.fromkeys(BETWEEN_ARMS, len(arms) > 1)
        offered |= dict.fromkeys(PREFERENCES, len(arms) > 1 and bool(self.pairs))
        offered |= {"failures": self.wrong is not None, DISPUTED: bool(self.disputes)}
        return [name for name in FILTERS if offered.get(name, True)]

    def checked(self, query: Query) -> Query:
        """Raise for a name that the result does not have."""
        if not isinstance(query.search, str):
            raise ArgumentError(f"search= is the text to find, not {query.search!r:.40}.")
        asked: list[tuple[str, str, Sequence[str]]] = [("filter", query.filter, FILTERS)]
        asked += [("arm", arm, self.data.arms) for arm in query.arms]
        if query.slice:
            key, value = query.slice
            asked.append((f"{key} of", value, self.groups(key)[1]))
        for what, name, known in asked:
            require(what, name, known)
        if query.filter == "failures" and self.wrong is None:
            raise SetupError(NO_FAILURES)
        if query.filter in PREFERENCES and not self.data.facts.preferences and not self.pairs:
            raise SetupError("Wins and losses are a pairwise judge's. Give the sweep ev.prefer(...) as an evaluator.")
        return replace(query, arms=tuple(dict.fromkeys(query.arms)))

    def _rows(self, places: Sequence[int]) -> Mask:
        return np.isin(np.arange(len(self.data.df)), places)

    def _preferred(self, versus: Versus) -> tuple[Mask, Mask]:
        """The rows that a pairwise judge preferred to their baseline's, and those that it liked less."""
        data, won, lost = self.data, [], []
        deciding = deciding_preference(data)
        for case, name in enumerate(data.cases if self.pairs else ()):
            for pair in self.pairs.get(name, ()):
                score = score_of(pair)
                if score is None or score == 0.5 or (deciding and pair.name != deciding.name):
                    continue
                winner, loser = (pair.arm, pair.versus) if score > 0.5 else (pair.versus, pair.arm)
                rows = [self.parts.rows(case, data.arms.index(arm)) for arm in (winner, loser)]
                both = [
                    row for row in (*rows[0], *rows[1]) if self.parts.cell(column_names.REP, row) in (pair.rep, None)
                ]
                if versus.get(winner) == loser:
                    won += both
                elif versus.get(loser) == winner:
                    lost += both
        return self._rows(won), self._rows(lost)

    def _kinds(self, arms: tuple[str, ...]) -> Kinds:
        data, outcomes, versus = self.data, self.outcomes, versus_among(self.data, arms)
        shown = np.isin(data.arm_codes, [data.arms.index(arm) for arm in arms])
        won, lost = self._preferred(versus)
        rows = {
            "wins": won,
            "losses": lost,
            "failures": shown & (False if self.wrong is None else self.wrong),
            "errors": shown & self.crashed,
            DISPUTED: shown & self._rows(list(self.disputes)),
        }
        cases = {name: cases_with(data, found) for name, found in rows.items()}
        leading = [data.main] if data.main else outcomes.measures
        worse = outcomes.moved(outcomes.measures, versus, -1)
        cases |= {
            "all": np.ones(len(data.cases), dtype=bool),
            "worse": outcomes.moved(leading, versus, -1),
            "better": outcomes.moved(leading, versus, 1),
            "regressions": worse | outcomes.dearer(versus),
            "improvements": outcomes.moved(outcomes.measures, versus, 1),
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
        order = np.lexsort([self._lone_scores(arms), *(~cases[name] for name in reversed(_ORDER))])
        return Kinds(
            versus=versus, cases=cases, rows=dict.fromkeys(FILTERS, shown) | rows, order=order, interest=interest
        )

    def _lone_scores(self, arms: tuple[str, ...]) -> np.ndarray:
        """One arm has nothing to differ from, so its worst scores come first."""
        measure = self.data.main
        if len(arms) != 1 or measure is None or measure.is_rate:
            return np.zeros(len(self.data.cases))
        grid = self.data.grid(measure.reading.values, ~self.data.holdout, is_rate=False)
        scores: np.ndarray = measure.metric.direction * grid.means[self.data.arms.index(arms[0])]
        return scores

    def searched_text(self, row: int, tags: TagsByRow) -> str:
        """What a search reads of a row, besides its transcript."""
        remarks = [*tags.get(row, ()), *(said.note for said in self.notes.get(row, ()))]
        return "\n".join([self.texts.shown[row], *map(str.casefold, remarks)])

    def _found(self, query: Query, tags: TagsByRow) -> Mask:
        """The rows that show the text searched for."""
        wanted, rows = query.search.strip().casefold(), range(len(self.data.df))
        found = np.array([wanted in self.searched_text(row, tags) for row in rows], dtype=bool)
        if query.transcripts:
            found |= np.array([wanted in self.texts.transcript(row) for row in rows], dtype=bool)
        return found

    def listing(self, query: Query, tags: TagsByRow) -> Listing:
        data, kinds = self.data, self.kinds(query.arms)
        scope, wanted = kinds.cases["all"].copy(), self._rows(query.rows) if query.rows else kinds.rows["all"]
        if query.slice:
            groups, values = self.groups(query.slice[0])
            scope &= groups == values.index(query.slice[1])
        if query.only is not None:
            scope &= np.array([name in query.only for name in data.cases], dtype=bool)
        if query.search.strip():
            found = self._found(query, tags) & kinds.rows["all"]
            scope, wanted = scope & cases_with(data, found), wanted & found
        listed = {name: scope & kinds.cases[name] for name in FILTERS}
        rows = {name: wanted & kinds.rows[name] for name in FILTERS}

        def with_tag(name: str) -> dict[str | None, Mask]:
            return by_tag(data, tags, kinds.rows[name])

        offered, under_filter = with_tag("all"), with_tag(query.filter)
        counts = {tag: int((listed[query.filter] & cases_with(data, own)).sum()) for tag, own in under_filter.items()}
        if query.tag is not None:
            for name in FILTERS:
                tagged = with_tag(name).get(query.tag or None, self._rows([]))
                listed[name], rows[name] = listed[name] & cases_with(data, tagged), rows[name] & tagged
        names = [*filter(None, offered), *[None] * (None in offered or None in counts)] if any(offered) else []
        return Listing(
            cases=kinds.order[listed[query.filter][kinds.order]],
            listed=listed,
            rows=rows,
            tags={name or UNTAGGED: counts.get(name, 0) for name in names},
            kinds=kinds,
        )


def require(what: str, name: str, known: Sequence[str]) -> None:
    """Raise unless `name` is among those known."""
    if name not in known:
        choices = f" Choose from: {', '.join(known[:20])}." if known else ""
        raise SetupError(f"There is no {what} {name!r}.{did_you_mean(str(name), known) or choices}")
