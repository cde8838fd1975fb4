"""What a label file says beyond the column that it fills."""

from collections import Counter
from itertools import combinations

import numpy as np

from oryxnb._analysis.items import Item, Items
from oryxnb._analysis.metric import MetricSpec
from oryxnb._analysis.settings import LabelFacts
from oryxnb._analysis.study import Measure, Study
from oryxnb._stats.agreement import Confusion
from oryxnb._stats.intervals import Mask
from oryxnb._store.labels import Label, Labels


def askable(measure: Measure) -> Mask:
    """The rows worth a label: those that the metric counts and, if it has a judge, that were judged."""
    return measure.reading.eligible if measure.metric.by_people else ~np.isnan(measure.reading.values)


def _table(pairs: list[tuple[object, object]]) -> Confusion:
    return Confusion.of(*np.array(pairs, dtype=np.float64).reshape(-1, 2).T)


def _between_annotators(labels: list[Label]) -> tuple[tuple[str, str, Confusion], ...]:
    said: dict[str, dict[Item, object]] = {}
    for label in labels:
        said.setdefault(label.annotator, {})[label.item] = label.passed
    tables = (
        (one, other, _table([(passed, said[other].get(item)) for item, passed in said[one].items()]))
        for one, other in combinations(sorted(said), 2)
    )
    return tuple(entry for entry in tables if entry[2].n)


def _earlier_judge(measure: Measure, items: Items, labels: list[Label]) -> tuple[Confusion, Confusion] | None:
    """The judge that most labels were given under, if it is not this one, and this one on the same labels."""
    now = measure.study.judge_of(measure.metric)
    others = Counter(label.judge for label in labels if label.judge not in (None, now) and label.judged is not None)
    if now is None or not others or not measure.is_rate:
        return None
    latest = {label.item: label for label in labels if label.judge == others.most_common(1)[0][0]}
    rows = [(label, measure.reading.values[items.rows[item][0]]) for item, label in latest.items()]
    both = [(label, said) for label, said in rows if label.judged is not None and not np.isnan(said)]
    return _table([(x.judged, x.passed) for x, _ in both]), _table([(said, x.passed) for x, said in both])


def label_facts(study: Study, metric: MetricSpec, items: Items, labels: Labels) -> LabelFacts:
    here = [label for label in labels.standing if label.item in items.rows]
    answers, measure = [label for label in here if label.passed is not None], Measure(study, metric)
    seen = {label.item for label in here if label.source == "queue"}
    done = [items.of(row) in seen for row in items.queue(askable(measure))] if seen else []
    reached = max((place for place, is_done in enumerate(done) if is_done), default=0)
    return LabelFacts(
        chosen=len({x.item for x in answers} - {x.item for x in answers if x.source != "chosen"}),
        passed_over=done[:reached].count(False),
        unreadable=tuple(labels.unreadable),
        annotators=_between_annotators(answers),
        earlier_judge=_earlier_judge(measure, items, answers),
    )
