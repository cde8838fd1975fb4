"""Figures as people read them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

NOT_MEASURED = "NOT MEASURED"
_SMALL_PRICE, _SMALL_SUM = 0.001, 0.0001


def count(n: int, noun: str) -> str:
    """ "1 case", "1,200 cases"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def money(dollars: float | None) -> str:
    """ "$0.41", "$0.0032", or "unknown": a price that is not known is never $0."""
    if dollars is None or math.isnan(dollars):
        return "unknown"
    size = abs(dollars)
    digits = f"{size:,.2f}" if size == 0 or size >= 0.1 else _significant(size, 2)
    return f"{'-' if dollars < 0 else ''}${digits.ljust(4, '0')}"


def total(dollars: float | None, before: str = "") -> str:
    """A sum after a word such as "about ", or "under $0.0001" where its digits would tell nothing."""
    return f"under {money(_SMALL_SUM)}" if dollars is not None and 0 < dollars < _SMALL_SUM else before + money(dollars)


def price(dollars: float | None, noun: str = "call") -> str:
    """The cost of one thing: "$0.013", or "$0.0059 per 1,000 calls" where that would be mostly zeros."""
    if dollars is not None and 0 < dollars < _SMALL_PRICE:
        return f"{money(dollars * 1000)} per 1,000 {noun}s"
    return money(dollars)


def percent(share: float) -> str:
    """ "83.3%". Only none is 0.0% and only all is 100.0%."""
    return f"{_hundredths(share)}%"


def value(figure: float | None, *, is_rate: bool, unit: str | None = None) -> str:
    """A metric's value: "83.3%" for a rate, "3.2 s" for a mean."""
    if figure is None or math.isnan(figure):
        return NOT_MEASURED
    if is_rate:
        return percent(figure)
    if unit == "$" and math.isfinite(figure):
        return money(figure)
    return f"{_significant(figure, 3)} {unit or ''}".rstrip()


def p_value(p: float) -> str:
    """ "0.031" or "<0.001"."""
    return "-" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


@dataclass(frozen=True)
class Scale:
    """Writes the figures of one metric.

    Attributes:
        times: 1,000 for small costs, which are given for that many calls.
        says_times: False where a title says so already, as over a table or a chart.
    """

    is_rate: bool
    unit: str | None = None
    times: int = 1
    says_times: bool = True

    @classmethod
    def fitting(cls, is_rate: bool, unit: str | None, figures: Iterable[float | None]) -> "Scale":
        """One scale for all of these figures, so that they can be compared at a glance."""
        is_small = unit == "$" and not is_rate and any(0 < (figure or 0) < _SMALL_PRICE for figure in figures)
        return cls(is_rate, unit, 1000 if is_small else 1)

    @property
    def per(self) -> str:
        """ " per 1,000 calls", or nothing."""
        return f" per {self.times:,} calls" if self.times > 1 else ""

    @property
    def bare(self) -> "Scale":
        return replace(self, says_times=False)

    def value(self, figure: float) -> str:
        text = value(figure * self.times, is_rate=self.is_rate, unit=self.unit)
        return text + self.per * (self.says_times and not math.isnan(figure))

    def budget(self, figure: float) -> str:
        """A budget as it was typed: "5%", not "5.0%"."""
        return f"{figure * 100:.6g}%" if self.is_rate else self.value(figure)

    def span(self, low: float, high: float) -> str:
        """ "71.9% to 90.8%"."""
        return _span(low, high, self.bare.value)

    def gap(self, size: float) -> str:
        """The size of a difference: "6.2 points", "0.4 s"."""
        return f"{_hundredths(abs(size))} points" if self.is_rate else self.value(abs(size))

    def gap_at_most(self, size: float) -> str:
        """A bound, rounded up so that it still holds: "3 points", "0.42 s"."""
        shown = size * 100 if self.is_rate else size
        if not shown:
            return self.gap(0.0)
        step = 1 if self.is_rate and shown > 1 else 10 ** (math.floor(math.log10(shown)) - 1)
        bound = math.ceil(shown / step) * step
        return f"{bound:g} point{'' if bound == 1 else 's'}" if self.is_rate else self.value(bound)

    def difference(self, figure: float) -> str:
        """A difference with its sign: "+6.2 points"."""
        return NOT_MEASURED if math.isnan(figure) else _sign(figure) + self.gap(figure)

    def difference_span(self, low: float, high: float) -> str:
        """ "-1.2 to +13.6"."""
        return _span(low, high, lambda end: self.bare.difference(end).removesuffix(" points"))

    def is_point(self, low: float, high: float) -> bool:
        """Whether an interval is too narrow to show in the digits that are written."""
        return math.isfinite(low) and self.value(low) == self.value(high)


def _span(low: float, high: float, write: Callable[[float], str]) -> str:
    if math.isnan(low):
        return "-"
    if math.isinf(low):
        return "unbounded" if math.isinf(high) else f"{write(high)} or less"
    if math.isinf(high):
        return f"{write(low)} or more"
    return f"about {write(low)}" if write(low) == write(high) else f"{write(low)} to {write(high)}"


def _sign(figure: float) -> str:
    return "+" if figure > 0 else "-" if figure < 0 else ""


def _hundredths(share: float) -> str:
    for places in range(1, 7):
        text = f"{share * 100:.{places}f}"
        if float(text) not in (0, 100) or min(abs(share), abs(share - 1)) < 1e-9:
            break
    return text


def _significant(figure: float, digits: int) -> str:
    if figure == 0 or math.isinf(figure) or not 1e-9 < abs(figure) < 1e15:
        return f"{figure:.{digits}g}"
    text = f"{figure:,.{max(digits - 1 - math.floor(math.log10(abs(figure))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
