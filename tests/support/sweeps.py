"""Small sweeps and frames that many tests start from."""

import inspect

import pandas as pd
from pydantic_evals import Case

import oryxnb as ev

ACCURACY = ev.Metric("accuracy", "correct")
HOSTILE = "  <think>a</think><b>x</b>|y\n```\n![i](http://images.invalid/x.png) $a$ <script>window.ran = 1</script>"


def numbers(count):
    """Cases whose right answer is twice the input."""
    return [Case(name=f"c{n}", inputs=n, expected_output=2 * n, metadata={"odd": n % 2 == 1}) for n in range(count)]


def correct(ctx):
    return ctx.output == ctx.expected_output


def edited(target, mark="edited"):
    """A target with another key, which does the same."""
    if inspect.iscoroutinefunction(target):

        async def same_async(inputs):
            return mark and await target(inputs)

        return same_async
    return lambda inputs: mark and target(inputs)


def frame(column="correct", **arms):
    """A frame from each arm's values by case. A list in place of a value holds that case's repeats."""
    rows = [
        {"arm": arm, "case_name": f"c{case}", "rep": rep, column: value}
        for arm, values in arms.items()
        for case, repeats in enumerate(values)
        for rep, value in enumerate(repeats if isinstance(repeats, list) else [repeats])
    ]
    return pd.DataFrame(rows)


def passes(hits, count):
    return [True] * hits + [False] * (count - hits)


def kinds(result):
    return [finding.kind for finding in result.verdict().findings]
