"""Format a trade-off as text, and render its tab."""

import math
from collections.abc import Callable

from markupsafe import Markup

from oryxnb._metrics.phrases import estimate_text, scale_of, with_marked_arms
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.charts.svg import chart_html
from oryxnb._ui.jinja import render_html
from oryxnb._ui.names import mark_name, strip_marks
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import format_list
from oryxnb._ui.style import arm_colours
from oryxnb._ui.tables import Table
from oryxnb._verdict.assessment import assess
from oryxnb._verdict.tabs import Links, Tab
from oryxnb._verdict.tradeoff import tradeoff_chart
from oryxnb._verdict.tradeoff.frontier import Choice, available_prices

DEFAULT_MARGIN = 0.02
_RATE_MARGINS = (0.01, 0.02, 0.05, 0.1)
_FRACTIONS = ("half", "a third", "a quarter", "a fifth", "a sixth", "a seventh", "an eighth", "a ninth", "a tenth")


def _margin_text(choice: Choice, margin: float) -> str:
    """Format a margin as a user would type it: "2 points", not "2.0 points"."""
    if not choice.quality.is_share:
        return scale_of(choice.quality).gap(margin)
    points = f"{margin * 100:.6g}"
    return f"{points} point{'' if points == '1' else 's'}"


def _saving(choice: Choice, arm: str, best: str) -> str:
    """Return a phrase such as "at a ninth of the cost" or "at 64% of the latency"."""
    price, best_price, label = choice.points[arm].price, choice.points[best].price, choice.price.name
    if price < best_price / 100 or price <= 0:
        scale = scale_of(choice.price)
        return f"with {label} of {scale.value(price)} against {scale.value(best_price)}"
    times = round(best_price / price)
    if 2 <= times <= len(_FRACTIONS) + 1 and math.isclose(best_price / price, times, rel_tol=0.05):
        return f"at {_FRACTIONS[times - 2]}{'' if times == 2 else ' of'} the {label}"
    return f"at {min(price / best_price, 0.99):.0%} of the {label}"


def _eligibility(choice: Choice) -> str:
    on_metrics = any(finding.kind == "regression" for finding in choice.ruled_out.values())
    return "hold up on the other metrics" if on_metrics else "keep their guardrails"


def conclusion(choice: Choice) -> str:
    """Return the sentence that says which arm to choose, with names marked for styling."""
    best, cheapest, title = choice.best, choice.cheapest, with_marked_arms(choice.quality.data).title
    quality, price = mark_name(choice.quality.name), choice.price.name
    if choice.obstacles:
        return f"No arm can be chosen yet. {choice.obstacles[0].marked_sentence(choice.quality.data)}"
    if best is None or cheapest is None:
        return "No arm can be chosen: each breaks a budget, or is not measured."
    margin = _margin_text(choice, choice.margin)
    if cheapest != best:
        return f"{title(cheapest)} is within {margin} of {title(best)}, {_saving(choice, cheapest, best)}."
    among = f"Of the arms that {_eligibility(choice)}, " if choice.ruled_out else ""
    if not choice.points[best].is_plottable:
        return f"{among}{title(best)} has the best {quality}. Its {price} is unknown, so no saving can be shown."
    if not choice.cheaper:
        caveat = "" if all(point.is_plottable for point in choice.points.values()) else " that is known"
        return f"{among}{title(best)} has both the best {quality} and the lowest {price}{caveat}."
    nearest = min(choice.cheaper, key=choice.worst_loss)
    loss = choice.worst_loss(nearest)
    behind = f"may be {scale_of(choice.quality).gap(loss)} behind" if math.isfinite(loss) else "has too few cases"
    return (
        f"No arm with lower {price} is shown to be within {margin} of {title(best)}: "
        f"{title(nearest)}, {_saving(choice, nearest, best)}, {behind}."
    )


def notes(choice: Choice) -> list[str]:
    """Return the caveats that the conclusion omits."""
    data, price = choice.quality.data, choice.price
    lines = [finding.marked_sentence(data) for finding in reversed(choice.ruled_out.values())]
    unpriced = data.per_arm(price.reading.unscored & data.counted & ~data.errored & ~data.bad_replies)
    for arm, rows in unpriced.items():
        if rows and price.estimates[arm].n:
            lines.append(f"The {price.name} of {data.title(arm)} leaves out {count(int(rows), 'call')} that had none.")
        elif rows:
            lines.append(f"The {price.name} of {data.title(arm)} is unknown, so it is not drawn.")
    if suspect := [f"{n:,.0f} in {data.title(arm)}" for arm, n in data.per_arm(choice.suspect_rows).items() if n]:
        lines.append(f"Calls that are unscored or were run again count against the choice: {format_list(suspect)}.")
    for guardrail in data.deciding:
        if choice.cheapest and guardrail.budget_state(choice.cheapest) == "not demonstrated":
            name, label = data.title(choice.cheapest), guardrail.name
            lines.append(f"{name} is inside its budget on {label}, but these cases do not show that it stays so.")
    if data.facts.dropped:
        lines.append("The race stopped some arms early, so their figures are from fewer cases.")
    if choice.corrected:
        lines.append(
            f"These are the judge's figures for {choice.quality.name}. The choice uses the corrected ones too."
        )
    return lines


def table(choice: Choice) -> Table:
    quality, price = scale_of(choice.quality), scale_of(choice.price).without_per
    rows = []
    for arm, point in choice.points.items():
        marks = {
            "cheapest good enough": arm == choice.cheapest,
            "frontier": point.frontier,
            "over budget": point.breaks,
        }
        figures = [estimate_text(quality, point.estimate), price.value(point.price)]
        rows.append(
            [choice.quality.data.title(arm), *figures, ", ".join(mark for mark, applies in marks.items() if applies)]
        )
    header = ["arm", choice.quality.name, tradeoff_chart.price_title(choice.price), ""]
    return Table(title="Each arm", header=header, rows=rows)


def as_text(choice: Choice) -> str:
    return strip_marks("\n\n".join(filter(None, [conclusion(choice), str(table(choice)), "\n".join(notes(choice))])))


def as_html(
    choice: Choice,
    controls: dict[str, list[tuple[str, str, bool]]] | None = None,
    chart: Callable[[Chart], Markup] = chart_html,
) -> Markup:
    """Render the trade-off. `controls` maps the label of each row of buttons to (text, choice, is pressed)."""
    has_points = any(point.is_plottable for point in choice.points.values())
    return render_html(
        "tradeoff",
        controls=controls or {},
        conclusion=conclusion(choice),
        chart=chart(tradeoff_chart.build_chart(choice)) if has_points else None,
        has_frontier=sum(point.frontier for point in choice.points.values()) > 1,
        notes=notes(choice),
        figures=table(choice),
        colours=list(arm_colours(choice.quality.data.arms).values()),
    )


def _margins(data: ResultData) -> tuple[float, ...]:
    """Return the margins to offer: points for a rate, or the same fractions of a typical amount."""
    assert data.main is not None
    if data.main.is_share:
        return _RATE_MARGINS
    return tuple(float(f"{share * data.main.grid.scale:.2g}") for share in _RATE_MARGINS)


def _render(data: ResultData, links: Links, chosen: str) -> Markup:
    prices, margins = available_prices(data), _margins(data)
    against, _, step = (chosen or f"{next(iter(prices))} {_RATE_MARGINS.index(DEFAULT_MARGIN)}").partition(" ")
    choice = Choice(data.once(assess), against, margins[int(step)])
    controls = {
        "Against": [(name, f"{column} {step}", column == against) for column, name in prices.items()],
        "Good enough is within": [
            (_margin_text(choice, margin), f"{against} {index}", index == int(step))
            for index, margin in enumerate(margins)
        ],
    }
    return as_html(choice, controls if links.live else None, links.chart)


def _is_available(data: ResultData) -> bool:
    return data.settings.metric is not None and len(data.arms) > 1 and bool(available_prices(data))


TRADEOFF = Tab(name="Trade-off", is_available=_is_available, render=_render)
