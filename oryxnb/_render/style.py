"""The look that every view shares."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

# Okabe and Ito's colour-blind-safe palette, with grey for black so that it shows on a dark theme.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999", "#B8A800")

# MathJax would read "$0.41 ... $0.22" as a formula.
ROOT_CLASSES = ("oryx", "tex2jax_ignore", "mathjax_ignore")


def arm_colours(arms: Sequence[str]) -> dict[str, str]:
    """Each arm's colour, by its place in the declared order."""
    return {arm: _PALETTE[i % len(_PALETTE)] for i, arm in enumerate(arms)}


@cache
def css(*sheets: str) -> str:
    """The shared style sheets, followed by the named ones from the templates folder."""
    folder = files("oryxnb._render") / "templates"
    return "\n".join((folder / f"{name}.css").read_text("utf-8") for name in dict.fromkeys(("base", "case", *sheets)))
