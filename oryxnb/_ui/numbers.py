"""Formats numbers for display."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

NOT_MEASURED = "NOT MEASURED"
_SMALL_PRICE, _SMALL_SUM = 0.001, 0.0001


def count(n: int, noun: str) -> str:
    """Format a count with its noun: "1 case", "1,200 cases"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def ordinal(n: int) -> str:
    """Format a position: "1st", "12th", "23rd"."""
    suffix = "th" if n % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return f"{n:,}{suffix}"


def money(dollars: float | None) -> str:
    """Format dollars as "$0.41" or "$0.0032". An unknown price is "unknown", never $0."""
    if dollars is None or math.isnan(dollars):
        return "unknown"
    size = abs(dollars)
    digits = f"{size:,.2f}" if size == 0 or size >= 0.1 else _significant(size, 2)
    return f"{'-' if dollars < 0 else ''}${digits.ljust(4, '0')}"


def total(dollars: float | None, prefix: str = "") -> str:
    """Format a sum after a prefix such as "about ", or as "under $0.0001" if it is that small."""
    if dollars is not None and 0 < dollars < _SMALL_SUM:
        return f"under {money(_SMALL_SUM)}"
    return prefix + money(dollars)


def price(dollars: float | None, noun: str = "call") -> str:
    """Format a unit cost: "$0.013", or "$0.0059 per 1,000 calls" where it would be mostly zeros."""
    if dollars is not None and 0 < dollars < _SMALL_PRICE:
        return f"{money(dollars * 1000)} per 1,000 {noun}s"
    return money(dollars)


def percent(share: float) -> str:
    """Format a share as "83.3%". More digits are added to avoid rounding to 0.0% or 100.0%."""
    return f"{_percent_digits(share)}%"


def p_value(p: float) -> str:
    """Format a p-value as "0.031" or "<0.001"."""
    if math.isnan(p):
        return "-"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


@dataclass(frozen=True)
class Scale:
    """Formats the values of one metric.

    Attributes:
        times: 1,000 for small costs, which are given for that many calls.
        shows_per: Whether values end in " per 1,000 calls". False where a table's or chart's title already says so.
    """

    is_rate: bool
    unit: str | None = None
    times: int = 1
    shows_per: bool = True

    @classmethod
    def for_values(cls, is_rate: bool, unit: str | None, figures: Iterable[float | None]) -> "Scale":
        """Choose one scale for all of these values, so that they can be compared at a glance."""
        is_small = unit == "$" and not is_rate and any(0 < (figure or 0) < _SMALL_PRICE for figure in figures)
        return cls(is_rate, unit, 1000 if is_small else 1)

    @property
    def per(self) -> str:
        """The suffix " per 1,000 calls", or an empty string."""
        return f" per {self.times:,} calls" if self.times > 1 else ""

    @property
    def without_per(self) -> "Scale":
        return replace(self, shows_per=False)

    def value(self, figure: float) -> str:
        """Format a metric's value: "83.3%" for a rate, "3.2 s" for a mean."""
        figure *= self.times
        if math.isnan(figure):
            return NOT_MEASURED
        if self.is_rate:
            text = percent(figure)
        elif self.unit == "$" and math.isfinite(figure):
            text = money(figure)
        else:
            text = f"{_significant(figure, 3)} {self.unit or ''}".rstrip()
        return text + self.per if self.shows_per else text

    def budget(self, figure: float) -> str:
        """Format a budget as it was typed: "5%", not "5.0%"."""
        return f"{figure * 100:.6g}%" if self.is_rate else self.value(figure)

    def span(self, low: float, high: float) -> str:
        """Format an interval: "71.9% to 90.8%"."""
        return _format_interval(low, high, self.without_per.value)

    def gap(self, size: float) -> str:
        """Format the size of a difference: "6.2 points", "0.4 s"."""
        return f"{_percent_digits(abs(size))} points" if self.is_rate else self.value(abs(size))

    def gap_at_most(self, size: float) -> str:
        """Format an upper bound, rounded up so that it stays valid: "3 points", "0.42 s"."""
        scaled = size * 100 if self.is_rate else size
        if not scaled:
            return self.gap(0.0)
        step = 1 if self.is_rate and scaled > 1 else 10 ** (math.floor(math.log10(scaled)) - 1)
        bound = math.ceil(scaled / step) * step
        return f"{bound:g} point{'' if bound == 1 else 's'}" if self.is_rate else self.value(bound)

    def difference(self, figure: float) -> str:
        """Format a difference with its sign: "+6.2 points"."""
        return NOT_MEASURED if math.isnan(figure) else _sign(figure) + self.gap(figure)

    def difference_span(self, low: float, high: float) -> str:
        """Format the interval of a difference: "-1.2 to +13.6"."""
        return _format_interval(low, high, lambda end: self.without_per.difference(end).removesuffix(" points"))

    def is_point(self, low: float, high: float) -> bool:
        """Return whether both ends of an interval are formatted the same."""
        return math.isfinite(low) and self.value(low) == self.value(high)


def _format_interval(low: float, high: float, format_end: Callable[[float], str]) -> str:
    if math.isnan(low):
        return "-"
    if math.isinf(low):
        return "unbounded" if math.isinf(high) else f"{format_end(high)} or less"
    if math.isinf(high):
        return f"{format_end(low)} or more"
    start, end = format_end(low), format_end(high)
    return f"about {start}" if start == end else f"{start} to {end}"


def _sign(figure: float) -> str:
    if figure > 0:
        return "+"
    return "-" if figure < 0 else ""


def _percent_digits(share: float) -> str:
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
