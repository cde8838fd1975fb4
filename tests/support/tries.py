"""A target whose score is set by its argument, for tests of tries and the holdout."""

import oryxnb as ev


def knows(n, up_to):
    """Right on the first `up_to` of every hundred cases."""
    return n % 100 < up_to


def rows(count=100, start=0):
    return [{"name": f"c{n}", "n": n} for n in range(start, start + count)]


def load(count=100, start=0, **options):
    return ev.load_cases(rows(count, start), inputs="n", **options)


def trying(up_to, baseline=50, **options):
    """A sweep of one arm against a baseline. On 100 cases, 57 has a p of about 0.02."""
    options = {"cases": load(), "metric": "output"} | options
    return ev.Sweep(knows, up_to=ev.named(baseline=baseline, new=up_to), **options)


def run(sweep, **options):
    return sweep.run(confirm=False, **options)


def try_in_vain(count, **options):
    for step in range(count):
        run(trying(49 - step, **options))
