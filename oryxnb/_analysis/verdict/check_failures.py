"""What the checks found in a result, counted by code and path."""

import pandas as pd

from oryxnb._core.column_names import ARM, CASE, REASON_SUFFIX
from oryxnb.checks._reason import parse


def check_failures(df: pd.DataFrame) -> pd.DataFrame:
    """One row for each arm, check, code and path, with arms in the frame's order and the commonest first.

    `count` is the number of outputs with that failure, and `cases` lists their case names, each once.
    """
    found: dict[tuple[str, str, str, str], list[str]] = {}
    for column in df.columns:
        check = str(column).removesuffix(REASON_SUFFIX)
        # A check has a true-or-false column beside its reasons, unlike an output field called "reason".
        if check == column or check not in df.columns:
            continue
        failed = df[df[check].isin([False])]
        for arm, case, reason in zip(failed[ARM], failed[CASE], failed[column], strict=True):
            for code, path in dict.fromkeys(parse(reason)):
                found.setdefault((arm, check, code, path), []).append(case)
    order = {arm: position for position, arm in enumerate(df[ARM].unique())}
    keys = sorted(found, key=lambda key: (order[key[0]], -len(found[key]), key[1:]))
    rows = [(*key, len(found[key]), list(dict.fromkeys(found[key]))) for key in keys]
    # Object columns, because Arrow strings cannot hold the lone surrogate that a path may have.
    table = pd.DataFrame(rows, columns=[ARM, "check", "code", "path", "count", "cases"], dtype=object)
    return table.astype({"count": "int64"})
