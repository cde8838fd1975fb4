"""Decides which cases are withheld. Users rely on a case keeping its side, so the hash must never change."""

import hashlib
import re
from collections.abc import Sequence
from numbers import Real

from oryxnb._cases.build import AnyCase, case_name
from oryxnb._cases.case_list import has_flag
from oryxnb._cases.metadata_columns import metadata_columns, nested_columns
from oryxnb._cases.naming import name_stem
from oryxnb._core.column_names import HOLDOUT, INPUT
from oryxnb._core.errors import ArgumentError, ColumnError, did_you_mean
from oryxnb._core.shared_text import Cluster, shared_text
from oryxnb._core.typed_columns import split_into_columns


def check_options(share: object, cluster: object) -> None:
    if share is not None and (isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) < 1):
        raise ArgumentError(
            f"holdout= is the share of cases to withhold, such as 0.3, not {share!r:.60}. "
            "To choose the cases yourself, mark them in a column called holdout."
        )
    if not (isinstance(cluster, str | None) or cluster is False):
        raise ArgumentError(f"cluster= is the name of one column, or False, not {cluster!r:.60}.")


def groups_of(cases: Sequence[AnyCase], cluster: Cluster) -> Sequence[str | None]:
    """Return each case's value of the column that groups cases, or None for a case that is in no group."""
    inputs = split_into_columns(INPUT, [case.inputs for case in cases])
    if not cluster:
        shared = shared_text(inputs, min_share=0) if cluster is None else None
        return shared.texts if shared and shared.makes_clusters else [None] * len(cases)
    fields = {name.removeprefix(f"{INPUT}_"): values for name, values in inputs.items()}
    columns = inputs | fields | nested_columns(cases) | metadata_columns(cases, ())
    if cluster not in columns:
        hint = did_you_mean(cluster, columns) or f" They have {list(columns)}."
        raise ColumnError(f"cluster= names {cluster!r}, which is no metadata key or input field of the cases.{hint}")
    # One blank among whole numbers makes pandas write the others as "2.0".
    return [text and re.sub(r"^(-?\d+)\.0$", r"\1", text) for text in map(case_name, columns[cluster])]


def with_their_groups(chosen: Sequence[bool], groups: Sequence[str | None]) -> list[bool]:
    """Extend a choice of cases to every case that is in a group with one of them."""
    chosen_groups = {group for group, is_chosen in zip(groups, chosen, strict=True) if group and is_chosen}
    return [is_chosen or group in chosen_groups for group, is_chosen in zip(groups, chosen, strict=True)]


def _position(text: str) -> float:
    """Map a text to a number from 0 to 1, uniformly."""
    digest = hashlib.sha256(f"holdout:{text}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def withheld(cases: Sequence[AnyCase], share: float | None, cluster: Cluster) -> list[bool]:
    """Return whether each case is withheld: by its mark, by a hash of its name or group, or with its group."""
    marked = [has_flag(case, HOLDOUT) for case in cases]
    if not (cases and (share or cluster)):
        return marked
    groups = groups_of(cases, cluster)
    return [
        is_marked or _position(group or name_stem(str(case.name))) < (share or 0)
        for case, group, is_marked in zip(cases, groups, with_their_groups(marked, groups), strict=True)
    ]
