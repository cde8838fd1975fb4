"""What the viewer sends and spends as cases grow, and on long outputs.

Run as `python -m tests.benchmarks.viewer`. Exits with 1 if the first view passes 200 KB, grows with the cases or
reads a transcript, or a page at 10,000 cases costs over twice what it does at 100.
"""

import dataclasses
import json
import random
import sys
import time
from statistics import median

import pandas as pd

import oryxnb as ev
from oryxnb._core.steps import Message, Step
from oryxnb._result.result import result_from_state
from oryxnb._result.result_state import ResultState, result_state
from tests.support import views

WORDS = [f"word{n}" for n in range(300)]


class CountedTranscripts:
    """Two steps for every row, of about 5 KB in all. `reads` counts the rows that were asked for."""

    def __init__(self):
        self.reads = 0

    def count(self, arm, case, rep):
        return 2

    def steps(self, arm, case, rep):
        self.reads += 1
        draws = random.Random(f"{arm} {case}")
        said = [" ".join(draws.choices(WORDS, k=100)) for _ in range(4)]
        roles = ("user", "assistant", "user", "assistant")
        turns = (
            Message(role="system", text=" ".join(WORDS)),
            *(Message(role=r, text=t) for r, t in zip(roles, said, strict=True)),
        )
        return [Step(model="m", messages=turns[:end], reply=turns[end], cost=0.001) for end in (2, 4)]


def result_of(rows):
    df = pd.DataFrame(rows, columns=["arm", "case_name", "input", "output", "ok"])
    basis = result_state(ev.EvalResult(df, metric=ev.Metric("m", "ok")))
    settings = dataclasses.replace(basis.unlabelled.settings, transcripts=CountedTranscripts())
    return result_from_state(ResultState(df, settings, None))


def sized(cases, arms="abcd", words=60):
    draws, rows = random.Random(0), []
    for case in range(cases):
        asked, said = draws.choices(WORDS, k=words), draws.choices(WORDS, k=words)
        for arm in arms:
            said[draws.randrange(words)] = "changed"
            rows.append((arm, f"case {case:05}", " ".join(asked), " ".join(said), draws.random() < 0.7))
    return result_of(rows)


def first_view(result):
    """The bytes of the saved form and of the widget's state, and the widget."""
    viewer = result.side_by_side()
    widget = ev.widget(viewer)
    return len(json.dumps([viewer._repr_mimebundle_(), widget.get_state()], default=str)), widget


def page_seconds(widget):
    pane = views.page(widget).select_one(".oryx-entry").find_parent(attrs={"data-pane": True})["data-pane"]
    times = []
    for turn in range(60):
        start = time.process_time()
        widget.act(pane, f"open:{20 * (turn % 3)}")
        times.append(time.process_time() - start)
    assert "41 to 60 of" in views.text(widget)
    return median(times)


def main():
    large = sized(10_000)
    transcripts = result_state(large).unlabelled.settings.transcripts
    (few, few_widget), (many, many_widget) = first_view(sized(100)), first_view(large)
    page = page_seconds(few_widget)
    turning, unasked = page_seconds(many_widget) / page, transcripts.reads
    print(f"first view: {few / 1e3:.0f} KB at 100 cases, {many / 1e3:.0f} KB at 10,000")
    print(f"turning a page at 10,000 cases: {turning:.2f} x the time at 100")
    views.press(many_widget, "Transcript")
    print(f"transcripts read: {unasked} before one is opened, then {transcripts.reads}")
    draws, text = random.Random(0), "a b " * 50_000
    pairs = {
        "200 KB, one word changed": (text, f"{text[:100_000]}c{text[100_001:]}"),
        "200 KB, repetitive": (text, "b a " * 50_000),
        "200 KB, unrelated": [" ".join(draws.choices(WORDS, k=26_000)) for _ in "ab"],
        "the largest that is highlighted": ["".join(draws.choices("日本語", k=30_000)) for _ in "ab"],
    }
    for name, outputs in pairs.items():
        start = time.process_time()
        size, _ = first_view(result_of([("a", "c", "q", outputs[0], True), ("b", "c", "q", outputs[1], False)]))
        print(f"{name}: {size / 1e3:.0f} KB, {(time.process_time() - start) / page:.0f} x a page turn")
    return int(many > min(200_000, 1.05 * few) or turning > 2 or unasked > 0)


if __name__ == "__main__":
    sys.exit(main())
