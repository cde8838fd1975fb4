"""Results with fields, and results whose arms are a grid."""

from itertools import product

import numpy as np
import pandas as pd

import oryxnb as ev
from oryxnb._core.run_info import RunInfo


def holm(p_values):
    """Holm's adjustment, from its definition."""
    return [min(max(q * sum(r >= q for r in p_values) for q in p_values if q <= p), 1) for p in p_values]


def field_frame(**arms):
    """A frame from each arm's fields, which are lists of True, False or None by case."""
    frames = []
    for arm, fields in arms.items():
        df = pd.DataFrame(fields, dtype="boolean").add_prefix("fields.")
        frames.append(df.assign(fields=df.astype(float).mean(axis=1), arm=arm, case_name=[f"c{n}" for n in df.index]))
    return pd.concat(frames, ignore_index=True)


def grid_result(scores, axes, clusters=None, **options):
    """A result from scores with a dimension for each axis, then one for cases, and optionally one for repeats."""
    scores = np.asarray(scores, dtype=float)
    scores = scores if scores.ndim == len(axes) + 2 else scores[..., None]
    cases, repeats = scores.shape[-2:]
    df = pd.DataFrame(product(*axes.values(), range(cases), range(repeats)), columns=[*axes, "case_name", "rep"])
    names = [", ".join(map("{}={}".format, axes, point)) for point in product(*axes.values())]
    df = df.assign(arm=np.repeat(names, cases * repeats), score=scores.ravel())
    if clusters is not None:
        df, options = df.assign(document=clusters[df["case_name"]]), options | {"cluster": "document"}
    return ev.EvalResult(df, facts=RunInfo(axes=tuple(axes)), **{"metric": "score"} | options)
