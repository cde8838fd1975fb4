"""A result's failed checks, grouped by code and path."""

import numpy as np
import pandas as pd

from oryxnb._core.column_names import ARM, REASON_SUFFIX
from oryxnb.checks._reason import parse_reason


def failed_checks(df: pd.DataFrame) -> dict[tuple[str, str, str, str], list[int]]:
    """Group row indices by arm, check, code and path. Arms are in frame order, with their largest group first."""
    groups: dict[tuple[str, str, str, str], list[int]] = {}
    for column in df.columns:
        check = str(column).removesuffix(REASON_SUFFIX)
        # A check has a true-or-false column beside its reasons, unlike an output field called "reason".
        if check == column or check not in df.columns:
            continue
        rows = np.flatnonzero(df[check].isin([False]))
        for row, arm, reason in zip(rows.tolist(), df[ARM].iloc[rows], df[column].iloc[rows], strict=True):
            for code, path in dict.fromkeys(parse_reason(reason)):
                groups.setdefault((arm, check, code, path), []).append(row)
    order = {arm: position for position, arm in enumerate(df[ARM].unique())}
    return {key: groups[key] for key in sorted(groups, key=lambda key: (order[key[0]], -len(groups[key]), key[1:]))}
