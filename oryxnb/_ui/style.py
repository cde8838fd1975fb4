"""The look that every view shares."""

import re
from collections.abc import Sequence
from functools import cache

from oryxnb._ui.template_files import source_of

# Okabe and Ito's colour-blind-safe palette, with grey for black so that it shows on a dark theme.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999", "#B8A800")

# MathJax would read "$0.41 ... $0.22" as a formula.
ROOT_CLASSES = ("oryx", "tex2jax_ignore", "mathjax_ignore")


def arm_colours(arms: Sequence[str]) -> dict[str, str]:
    """Each arm's colour, by its place in the declared order. It keeps that colour in a comparison of two runs."""
    own = {arm: re.sub("^(before|after): ", "", arm) for arm in arms}
    places = {name: place for place, name in enumerate(dict.fromkeys(own.values()))}
    return {arm: _PALETTE[places[name] % len(_PALETTE)] for arm, name in own.items()}


@cache
def css(*sheets: str) -> str:
    """The shared style sheets, followed by the named ones."""
    return "\n".join(source_of(f"{name}.css") for name in dict.fromkeys(("base", "case", *sheets)))
