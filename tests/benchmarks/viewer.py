"""What the diff viewer sends and spends as cases grow, and on long outputs.

Run as `python -m tests.benchmarks.viewer`. Exits with 1 if the first view passes 200 KB or grows with the cases,
or a page at 10,000 cases costs over twice what it does at 100.
"""

import json
import random
import sys
import time
from statistics import median

import pandas as pd

import oryxnb as ev

WORDS = [f"word{n}" for n in range(300)]


def result_of(rows):
    return ev.EvalResult(pd.DataFrame(rows, columns=["arm", "case_name", "output", "ok"]), metric=ev.Metric("m", "ok"))


def sized(cases):
    draws, rows = random.Random(0), []
    for case in range(cases):
        words = draws.choices(WORDS, k=60)
        for arm in "abcd":
            words[draws.randrange(60)] = "changed"
            rows.append((arm, f"case {case:05}", " ".join(words), draws.random() < 0.7))
    return result_of(rows)


def first_view(result):
    """The bytes of the static output and of every widget's state, and the pane that takes the clicks."""
    viewer = result.side_by_side()
    bundle, card = viewer._repr_mimebundle_(), ev.widget(viewer)
    states = [widget.get_state() for widget in (card, *card.children)]
    return len(json.dumps([bundle, states], default=str)), card.children[-1]


def page_seconds(pane):
    times = []
    for turn in range(60):
        start = time.process_time()
        pane._handle_custom_msg({"action": f"open:{20 * (turn % 3)}"}, [])
        times.append(time.process_time() - start)
    assert "41 to 60 of" in pane.parts["list"]
    return median(times)


def main():
    (few, few_pane), (many, many_pane) = first_view(sized(100)), first_view(sized(10_000))
    page = page_seconds(few_pane)
    turning = page_seconds(many_pane) / page
    print(f"first view: {few / 1e3:.0f} KB at 100 cases, {many / 1e3:.0f} KB at 10,000")
    print(f"turning a page at 10,000 cases: {turning:.2f} x the time at 100")
    draws, text = random.Random(0), "a b " * 50_000
    pairs = {
        "200 KB, one word changed": (text, f"{text[:100_000]}c{text[100_001:]}"),
        "200 KB, repetitive": (text, "b a " * 50_000),
        "200 KB, unrelated": [" ".join(draws.choices(WORDS, k=26_000)) for _ in "ab"],
        "the largest that is highlighted": ["".join(draws.choices("日本語", k=30_000)) for _ in "ab"],
    }
    for name, outputs in pairs.items():
        start = time.process_time()
        size, _ = first_view(result_of([("a", "c", outputs[0], True), ("b", "c", outputs[1], False)]))
        print(f"{name}: {size / 1e3:.0f} KB, {(time.process_time() - start) / page:.0f} x a page turn")
    return int(many > min(200_000, 1.05 * few) or turning > 2)


if __name__ == "__main__":
    sys.exit(main())
