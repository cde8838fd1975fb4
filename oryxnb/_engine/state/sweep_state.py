"""What the store holds for a sweep as it is now. Reading it runs no target and no evaluator."""

import copy
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from oryxnb._core.run_info import SequentialTest
from oryxnb._engine.spec import given_outputs
from oryxnb._engine.spec.billing import Billings
from oryxnb._engine.spec.case_keys import CaseKeys
from oryxnb._engine.spec.spec import Spec
from oryxnb._engine.state import renames, report_evaluators
from oryxnb._engine.state.claims import Claims
from oryxnb._engine.state.freshness import Doubt, Freshness, Proof
from oryxnb._engine.state.identity import Identity
from oryxnb._engine.state.judge_pairs import CallPair, CallPairs, pair_judges
from oryxnb._engine.state.keyed import ArmState, arm_states, reporters, scorers_and_uses
from oryxnb._engine.state.rows import Row, RowTable
from oryxnb._engine.state.sharing import OutputHasher, Sharing
from oryxnb._engine.state.stored import Redo, Stored, best, best_call
from oryxnb._gateway.usage import reprice
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.keys import PROBE_MARK
from oryxnb._store.records import ID_LENGTH
from oryxnb._store.work import AnalysisRecord, CallRecord, ScoreRecord, WorkRecord

R = TypeVar("R", bound=WorkRecord)


class SweepState:
    """Every call of a sweep, with the records that still hold for it. Only its own methods change it.

    Attributes:
        inputs: The digest of each case's inputs, and `uses` its evaluators.
        reads_time: Whether a metric, a guardrail or an evaluator may read the calls' latency.
        damaged: Prefixes of the keys whose records failed their check.
        scanned: How many keys were found under each prefix that was read.
        probed: The repeated judgements of a noise probe, by prefix.
        unsaved: The records of given outputs that the store does not have yet.
        sequential: The test for an early stop. Once it has stopped, nothing more is due.
        dropped: For each arm that a race has stopped calling, the cases that it had run.
        cut_short: For some code, what each of its calls had come to when the limit of this state's run ended it.
    """

    def __init__(
        self,
        spec: Spec,
        redo: Redo | None = None,
        *,
        verify: bool | None = None,
        proof: Proof | None = None,
        added: Sequence[int] | None = None,
    ) -> None:
        """With `added`, it has the rows of those cases alone, and looks for no record of theirs."""
        self.spec, self.redo, self._added = spec, redo, added
        self.probed: dict[str, ScoreRecord] = {}
        self.unsaved: list[CallRecord] = []
        self.sequential: SequentialTest | None = None
        self.dropped: dict[str, int] = {}
        self.cut_short: dict[Identity, list[float]] = {}
        self._dropped_arms: frozenset[int] = frozenset()
        # Of all the cases, so that a part of the sweep has the keys of the whole.
        self._cases = CaseKeys(spec.all_cases, spec.root)
        self.inputs = [self._cases.inputs[place] for place in spec.places]
        with records.reading(spec.store) as reader:
            self.claims, billings = Claims(reader), Billings(reader)
            self.arms, self.reporters = arm_states(spec, self.claims), reporters(spec, self.claims)
            self.reporter_billings = [
                billings.of(identity.key, identity.code, evaluator, evaluator.evaluate)
                for identity, evaluator in zip(self.reporters, spec.report_evaluators, strict=True)
            ]
            renames.save(reader, spec, self.arms)
            self.scorers, self.uses = scorers_and_uses(
                spec, self.claims, billings, lambda case, part: self._cases.digest(spec.places[case], part)
            )
            self._outputs = OutputHasher(self.arms, spec.root, spec.ignore)
            self.reads_time = spec.measures_time or any("duration" in each.reads for each in self.scorers.values())
            self.freshness, stored = Freshness(reader, spec, self.claims, verify, proof), Stored(reader, spec)
            self._by_arm = [self._load_arm(stored, index, arm) for index, arm in enumerate(self.arms)]
            self.rows = [row for rows in self._by_arm for row in rows]
            self.pairs = CallPairs(spec, pair_judges(spec, self.claims, billings), self._by_arm, self._outputs)
            self._load_pairs(stored)
            self.analyses = self._load_analyses(stored)
            self._review(reader, latency_is_due=self.reads_time and verify is not False)
            names = {slot.name for slot in spec.distinct_slots} | {judge.name for judge in self.pairs.judges}
            self.scorer_notes = {n: records.read_one(reader, keys.note(spec.name, "scorer", n)) for n in names}
        self.claims.save_adopted()
        self.damaged, self.scanned = stored.damaged, stored.scanned
        if spec.prices:
            for record in self.records():
                reprice(record, spec.prices)
        self.sharing = Sharing(self.arms, self.scorers, self._outputs, redo)

    @property
    def table(self) -> RowTable:
        return RowTable(arms=[arm.target.arm for arm in self.arms], cases=self.spec.cases, rows=self.rows)

    @property
    def stopped_early(self) -> bool:
        return self.sequential is not None and self.sequential.stopped

    @property
    def identities(self) -> list[Identity]:
        """Those of the arms and of every kind of evaluator."""
        return [
            *(arm.identity for arm in self.arms),
            *(scorer.identity for scorer in self.scorers.values()),
            *(judge.identity for judge in self.pairs.judges),
            *self.reporters,
        ]

    @cached_property
    def scores_by_name(self) -> dict[str, list[tuple[Row, int]]]:
        """Where each evaluator's column is filled. Per-case evaluators of one name share it."""
        places = defaultdict[str, list[tuple[Row, int]]](list)
        for row in self.rows:
            for place, use in enumerate(row.uses):
                places[use.name].append((row, place))
        return dict(places)

    def rows_of(self, arm: int) -> list[Row]:
        return self._by_arm[arm]

    def records(self) -> list[WorkRecord]:
        """Every record that the result is made of."""
        calls = [row.call for row in self.rows if row.call]
        scores = [score for row in self.rows for score in row.scores if score]
        return [*calls, *scores, *self.pairs.used()]

    def closed(self, row: Row) -> bool:
        """Whether a test has settled enough that nothing more is to be spent on this row."""
        return row.arm in self._dropped_arms or self.stopped_early

    def pair_closed(self, pair: CallPair) -> bool:
        return self.closed(pair.row) or self.closed(pair.versus)

    def shuffled_cases(self) -> list[int]:
        """The cases in their seeded order."""
        return sorted(range(len(self.inputs)), key=lambda case: self._cases.rank(self.spec.places[case]))

    def cases_digest(self) -> str:
        """Differs when any case's inputs, or anything that an evaluator reads of it, does."""
        each = zip(self.inputs, self.uses, strict=True)
        return keys.digest(sorted(inputs + "".join([use.context for use in uses]) for inputs, uses in each))

    def slot(self, row: Row) -> str:
        return keys.slot(self.inputs[row.case], self.arms[row.arm].numbers[row.case], row.rep)

    def call_prefix(self, row: Row) -> str:
        arm = self.arms[row.arm]
        return keys.call(arm.key, keys.slot(self.inputs[row.case], arm.numbers[row.case], row.rep))

    def score_prefix(self, row: Row, place: int) -> str:
        assert row.call is not None
        use = row.uses[place]
        # An earlier score of such a call, if there is one, was made on its output alone.
        with_tools = "+tools" if row.call.tools and "tools" in self.scorers[use.scorer].reads else ""
        return keys.score(self.arms[row.arm].key, use.scorer, row.call.id, use.context + with_tools)

    def look_again(self, stored: Stored, kind: type[R], row: Row, prefix: str) -> R | None:
        """An answer that another run has stored under `prefix` since this state was read."""
        held, _ = stored.holding(kind.unpack(stored.reader.scan(prefix)), self.arms[row.arm].retired)
        is_call, wrong = kind is CallRecord, self.spec.wrong_names
        answers = (each for each in reversed(held) if each.error is None or (is_call and each.is_wrong_answer(wrong)))
        found, due = next(answers, None), self.freshness.due.get(prefix)
        return None if found is None or self.freshness.doubt(found) or (due and found.id <= due[0].id) else found

    def equal_score(
        self, stored: Stored, row: Row, place: int, pointer: str, *, latest: bool = False
    ) -> tuple[ScoreRecord, Doubt | None] | None:
        """A score of an equal output that may be copied to a row, with what is not proven about it."""
        scorer = self.scorers[row.uses[place].scorer]
        if (record := self.sharing.find(stored, pointer, scorer.key, latest=latest)) is None:
            return None
        if record.id > self.freshness.proof.since:
            return record, None
        doubt = self.freshness.assess(stored.reader, scorer.identity, scorer.key, scorer.billing, record)
        return None if doubt in ("due", "rerun") else (record, doubt)

    def unchecked(self) -> dict[Row, WorkRecord]:
        """The rows that rest on work which is not proven current, each with a record of that."""
        doubt, found = self.freshness.doubt, dict[Row, WorkRecord]()
        if not self.freshness.doubts:
            return found
        reports = [[self.analysis(arm, place) for place in range(len(self.reporters))] for arm in range(len(self.arms))]
        for row in self.rows:
            scores = (score for place, score in enumerate(row.scores) if row.state(place) != "skipped")
            showings = (showing for pair in self.pairs.of_row(row) for showing in self.pairs.showings(pair))
            behind = [row.call, *scores, *(self.pairs.records.get(each.prefix) for each in showings), *reports[row.arm]]
            if row.call and (record := next(filter(doubt, behind), None)):
                found[row] = record
        return found

    def analysis(self, arm: int, place: int) -> AnalysisRecord | None:
        """What one report evaluator made of an arm's rows as they are."""
        return self.analyses.get(report_evaluators.prefix(self, arm, place))

    def set_call(self, row: Row, record: CallRecord | None) -> None:
        """Give a row another output, or none. The scores of the one before no longer count."""
        row.call, row.scores = record, [None] * len(row.uses)
        row.wrong = record is not None and record.is_wrong_answer(self.spec.wrong_names)
        if record is not None:
            self.arms[row.arm].has_calls = True

    def drop(self, is_stale: Callable[[WorkRecord], object]) -> None:
        """Make the work of these records due."""
        for row in self.rows:
            if row.call and is_stale(row.call):
                self.set_call(row, None)
            row.scores = [None if score and is_stale(score) else score for score in row.scores]
        self.pairs.records = {prefix: each for prefix, each in self.pairs.records.items() if not is_stale(each)}
        self.analyses = {prefix: each for prefix, each in self.analyses.items() if not is_stale(each)}

    def set_score(self, row: Row, place: int, record: ScoreRecord | None) -> None:
        row.scores[place] = record

    def set_judgement(self, record: ScoreRecord) -> None:
        self.pairs.records[record.prefix] = record

    def set_analysis(self, record: AnalysisRecord) -> None:
        self.analyses[record.prefix] = record

    def set_sequential(self, test: SequentialTest) -> None:
        self.sequential = test

    def set_dropped(self, dropped: Mapping[str, int]) -> None:
        """Spend no more on these arms. Each has the number of cases that it had run."""
        self.dropped = dict(dropped)
        self._dropped_arms = frozenset(index for index, arm in enumerate(self.arms) if arm.name in dropped)

    def take_unsaved(self) -> list[CallRecord]:
        """The records of given outputs, for a run to store."""
        taken, self.unsaved = self.unsaved, []
        return taken

    def note_arm(self, index: int, note: dict[str, Any]) -> bool:
        """Remember an arm as it is now, and return whether that is news."""
        before, self.arms[index].note = self.arms[index].note, note
        return note != before

    def note_scorer(self, name: str, note: dict[str, Any]) -> bool:
        """Remember an evaluator as it is now, and return whether that is news."""
        before, self.scorer_notes[name] = self.scorer_notes[name], note
        return note != before

    def with_rows(self, rows: list[Row]) -> "SweepState":
        """A state of the same sweep in which these rows are all the work there is."""
        part = copy.copy(self)
        vars(part).pop("scores_by_name", None)
        part.rows, part.reporters, part.sequential = rows, [], None
        part.pairs = CallPairs(self.spec, [], [], self._outputs)
        part.set_dropped({})
        return part

    def _review(self, reader: Reader, *, latency_is_due: bool) -> None:
        """Find the work that is not proven current. A call that is due takes its scores with it, so calls go first."""
        freshness, due = self.freshness, set[str]()

        def answers(found: Iterable[WorkRecord | None]) -> list[WorkRecord]:
            return [record for record in found if record and record.error is None]

        def drop(ids: Collection[str]) -> None:
            if ids:
                self.drop(lambda record: record.id in ids)

        freshness.note_calls((row.call for row in self.rows), whole=self.spec.has_all_cases)
        for arm, rows in zip(self.arms, self._by_arm, strict=True):
            calls = [row.call for row in rows if row.call and row.settled and not row.call.given]
            for call in (call for call in calls if call.untimed) if latency_is_due else ():
                freshness.due[call.prefix] = call, "its latency was not measured"
                due.add(call.id)
            due |= freshness.review(reader, arm.identity, arm.key, None, [*calls])
        drop(due)
        scores: dict[str, list[WorkRecord]] = {key: [] for key in self.scorers}
        for row in self.rows:
            for use, score in zip(row.uses, row.scores, strict=True):
                if score and score.error is None:
                    scores[use.scorer].append(score)
        reviews = [(each.identity, key, each.billing, scores[key]) for key, each in self.scorers.items()]
        reviews += [
            (each.identity, each.key, each.billing, answers(self.pairs.used(each))) for each in self.pairs.judges
        ]
        drop({record for review in reviews for record in freshness.review(reader, *review)})
        for place, (identity, billing) in enumerate(zip(self.reporters, self.reporter_billings, strict=True)):
            found = answers(self.analysis(arm, place) for arm in range(len(self.arms)))
            drop(freshness.review(reader, identity, identity.key, billing, found))

    def _retire(self, arm: ArmState, found: Sequence[WorkRecord]) -> None:
        """Set aside what was stored before the reset or rescore was asked for."""
        assert self.redo is not None
        ids = [record.id for record in found if record.id < self.redo.before]
        # A copy's original may be in an earlier version of the arm, and must not be copied again.
        ids += [r.same_as[-ID_LENGTH:] for r in found if isinstance(r, ScoreRecord) and r.same_as and r.id in ids]
        fresh = [each for each in ids if each not in arm.retired]
        arm.retired.update(fresh)
        arm.retiring += fresh

    def _load_arm(self, stored: Stored, index: int, arm: ArmState) -> list[Row]:
        findings = stored.findings(arm.key)
        arm.retired = stored.retired(arm.key).union(*(finding.stale for finding in findings))
        self.freshness.findings |= {finding.work: finding for finding in findings}
        arm.note = records.read_one(stored.reader, keys.note(self.spec.name, "arm", arm.name))
        if self._added is not None:
            arm.numbers, arm.has_calls = self._cases.numbers, True
            return self._empty_rows(index, self._added)
        calls = stored.grouped(CallRecord, keys.under(keys.CALL, arm.key))
        arm.newest, arm.has_calls = {prefix: found[-1].id for prefix, found in calls.items()}, bool(calls)
        numbers = stored.case_numbers(self._cases, calls)
        arm.numbers = [numbers[place] for place in self.spec.places]
        rows = self._empty_rows(index, range(len(self.uses)))
        if arm.target.outputs is not None:
            self._give_outputs(arm, rows, calls)
        elif calls:
            self._find_calls(stored, arm, rows, calls)
        self._find_scores(stored, arm, rows)
        return rows

    def _empty_rows(self, arm: int, cases: Iterable[int]) -> list[Row]:
        target = self.arms[arm].target
        return [
            Row(arm, case, rep, self.uses[case], None, [None] * len(self.uses[case]))
            for case in cases
            for rep in range(self.spec.repeats_of(target, case))
        ]

    def _give_outputs(self, arm: ArmState, rows: list[Row], calls: Mapping[str, list[CallRecord]]) -> None:
        for row in rows:
            prefix = self.call_prefix(row)
            row.call = given_outputs.record(prefix, arm.target, self.spec.cases[row.case], row.rep)
            if not any(call.key == row.call.key for call in calls.get(prefix, ())):
                self.unsaved.append(row.call)

    def _find_calls(
        self, stored: Stored, arm: ArmState, rows: list[Row], calls: Mapping[str, list[CallRecord]]
    ) -> None:
        reset, wrong = self.redo is not None and self.redo.calls, self.spec.wrong_names
        for row in rows:
            prefix = self.call_prefix(row)
            if (found := calls.get(prefix)) is None:
                continue
            if reset:
                self._retire(arm, found)
            held, changed = stored.holding(found, arm.retired)
            row.call = call = best_call(held, wrong)
            if call is None and (changed := changed or self._found_changed(prefix)):
                arm.stale[prefix] = changed
            if call and call.error:
                row.wrong = call.is_wrong_answer(wrong)

    def _find_scores(self, stored: Stored, arm: ArmState, rows: list[Row]) -> None:
        scores = stored.scores(arm.key, self.scorers, {row.call.id for row in rows if row.call})
        for prefix, found in scores.items():
            if PROBE_MARK in prefix and (record := best(stored.holding(found, arm.retired)[0])):
                # A judge that was found to have changed has other noise too.
                finding = self.freshness.findings.get(prefix.partition(PROBE_MARK)[0] + "/")
                if not (finding and finding.part and finding.id > record.id):
                    self.probed[prefix] = record
        for row in rows if scores else ():
            for place in range(len(row.uses) if row.call else 0):
                if (attempts := scores.get(self.score_prefix(row, place))) is None:
                    continue
                if self.redo:
                    self._retire(arm, attempts)
                held, changed = stored.holding(attempts, arm.retired)
                row.scores[place] = best(held)
                if not held and (changed := changed or self._found_changed(attempts[0].prefix)):
                    self.scorers[row.uses[place].scorer].stale = changed

    def _found_changed(self, prefix: str) -> str | None:
        return finding.part if (finding := self.freshness.findings.get(prefix)) and not self.redo else None

    def _load_pairs(self, stored: Stored) -> None:
        found = stored.grouped(ScoreRecord, *(keys.under(keys.PAIR, judge.key) for judge in self.pairs.judges))
        if self.redo:
            for pair in self.pairs.all:
                for showing in self.pairs.showings(pair):
                    for row in (pair.row, pair.versus):
                        self._retire(self.arms[row.arm], found.get(showing.prefix, ()))
        # A judgement belongs to no one arm, so it is set aside for all once it is for any.
        retired = set[str]().union(*(arm.retired for arm in self.arms)) if found else ()
        for attempts in found.values():
            record = best(stored.holding(attempts, retired)[0])
            if record and not (self.redo and record.id < self.redo.before):
                self.set_judgement(record)

    def _load_analyses(self, stored: Stored) -> dict[str, AnalysisRecord]:
        return {
            record.prefix: record
            for arm in (self.arms if self.reporters else ())
            for record in AnalysisRecord.unpack(stored.reader.scan(keys.under(keys.ANALYSIS, arm.key)))
            if record.id not in arm.retired and not (self.redo and record.id < self.redo.before)
        }
