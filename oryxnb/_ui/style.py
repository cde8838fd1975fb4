"""The styles and colours that every view shares."""

import re
from collections.abc import Sequence
from functools import cache

from oryxnb._ui.template_files import source_of

# Okabe and Ito's colour-blind-safe palette, with grey for black so that it shows on a dark theme.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999", "#B8A800")

# MathJax would read "$0.41 ... $0.22" as a formula.
ROOT_CLASSES = ("oryx", "tex2jax_ignore", "mathjax_ignore")


def arm_colours(arms: Sequence[str]) -> dict[str, str]:
    """Assign each arm a colour by its index. An arm has the same colour on both sides of a comparison of two runs."""
    base_names = {arm: re.sub("^(before|after): ", "", arm) for arm in arms}
    indexes = {name: index for index, name in enumerate(dict.fromkeys(base_names.values()))}
    return {arm: _PALETTE[indexes[name] % len(_PALETTE)] for arm, name in base_names.items()}


@cache
def css(*sheets: str) -> str:
    """Return the shared style sheets, followed by the named ones."""
    return "\n".join(source_of(f"{name}.css") for name in dict.fromkeys(("base", "case", *sheets)))
