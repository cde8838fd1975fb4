"""How often 20 fields fail the gate by chance, and how often one that really gets worse fails it.

Run as `python -m tests.benchmarks.fields`. Every sample is judged by a real verdict. Exits with 1 if equal arms fail
the gate in more than 5% of samples.
"""

import sys

import numpy as np
from scipy.special import ndtri

import oryxnb as ev
from tests.support.grids import field_frame

SAMPLES, FIELDS, RATE = 400, 20, 0.85


def sample(random, cases, *, arms=2, loss=0.0, cluster=1, repeats=1):
    """Half of a field's variance is its case's difficulty, and a quarter is shared by a cluster's fields in one arm."""
    difficulty, frames = random.normal(size=(cases, FIELDS)), {}
    for arm in range(arms):
        rates = np.where((np.arange(FIELDS) == 0) & (arm == 1), RATE - loss, RATE)
        luck = random.normal(size=(cases // cluster, 1)).repeat(cluster, axis=0)
        noise = random.normal(size=(repeats, cases, FIELDS))
        frames[f"arm{arm}"] = (difficulty * 0.5**0.5 + luck / 2 + noise / 2 < ndtri(rates)).reshape(-1, FIELDS)
    df = field_frame(**frames)
    df["case_name"] = df.index % cases
    df["document"] = df["case_name"] // cluster
    return ev.EvalResult(df, metric="fields", baseline="arm0", cluster="document" if cluster > 1 else False)


def failures(cases, **options):
    """The shares of samples that fail the gate, that name the first field, and that are worse on `fields` itself."""
    random, outcomes = np.random.default_rng(0), []
    for _ in range(SAMPLES):
        code, reasons = sample(random, cases, **options).verdict().gate()
        outcomes.append(
            [code == 1, *(any(f" on {name}:" in text for text in reasons) for name in ("fields.0", "fields"))]
        )
    return np.mean(outcomes, axis=0)


def main():
    settings = [(50, {}), (400, {}), (200, {"arms": 4}), (100, {"repeats": 3}), (200, {"cluster": 10})]
    false = [failures(cases, **options)[0] for cases, options in settings]
    for (cases, options), share in zip(settings, false, strict=True):
        print(f"Equal arms, {cases} cases {options}: the gate fails in {share:.1%}")
    for cases, loss in ((50, 0.3), (100, 0.2), (200, 0.1), (200, 0.2), (500, 0.1)):
        _, named, overall = failures(cases, loss=loss)
        print(f"One field loses {loss:.0%}, {cases} cases: named in {named:.1%}, the share is worse in {overall:.1%}")
    return int(max(false) > 0.05)


if __name__ == "__main__":
    sys.exit(main())
