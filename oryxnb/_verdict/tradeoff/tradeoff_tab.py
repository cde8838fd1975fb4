"""A trade-off in words, and its tab."""

import math
from collections.abc import Callable

from markupsafe import Markup

from oryxnb._metrics.phrases import estimate_text, scale_of, with_marked_arms
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.charts.parts import Chart
from oryxnb._ui.charts.svg import chart_html
from oryxnb._ui.jinja import render_html
from oryxnb._ui.names import marked, plain
from oryxnb._ui.numbers import count
from oryxnb._ui.phrases import listed
from oryxnb._ui.style import arm_colours
from oryxnb._ui.tables import Table
from oryxnb._verdict.assessment import assess
from oryxnb._verdict.tabs import Links, Tab
from oryxnb._verdict.tradeoff import tradeoff_chart
from oryxnb._verdict.tradeoff.frontier import Choice, usual_prices

MARGIN = 0.02
_RATE_MARGINS = (0.01, 0.02, 0.05, 0.1)
_FRACTIONS = ("half", "a third", "a quarter", "a fifth", "a sixth", "a seventh", "an eighth", "a ninth", "a tenth")


def _margin_text(choice: Choice, margin: float) -> str:
    """A margin as it was typed: "2 points", not "2.0 points"."""
    if not choice.quality.is_rate:
        return scale_of(choice.quality).gap(margin)
    points = f"{margin * 100:.6g}"
    return f"{points} point{'' if points == '1' else 's'}"


def _saving(choice: Choice, arm: str, best: str) -> str:
    """ "at a ninth of the cost", or "at 64% of the latency"."""
    own, other, what = choice.points[arm].price, choice.points[best].price, choice.price.metric.label
    if own < other / 100 or own <= 0:
        scale = scale_of(choice.price)
        return f"with {what} of {scale.value(own)} against {scale.value(other)}"
    times = round(other / own)
    if 2 <= times <= len(_FRACTIONS) + 1 and math.isclose(other / own, times, rel_tol=0.05):
        return f"at {_FRACTIONS[times - 2]}{'' if times == 2 else ' of'} the {what}"
    return f"at {min(own / other, 0.99):.0%} of the {what}"


def _kept(choice: Choice) -> str:
    on_metrics = any(found.kind == "regression" for found in choice.ruled_out.values())
    return "hold up on the other metrics" if on_metrics else "keep their guardrails"


def conclusion(choice: Choice) -> str:
    """The one sentence that says which arm to take, with its names marked."""
    best, cheapest, title = choice.best, choice.cheapest, with_marked_arms(choice.quality.data).title
    quality, price = marked(choice.quality.metric.label), choice.price.metric.label
    if choice.obstacles:
        return f"No arm can be chosen yet. {choice.obstacles[0].marked_sentence(choice.quality.data)}"
    if best is None or cheapest is None:
        return "No arm can be chosen: each breaks a budget, or is not measured."
    margin = _margin_text(choice, choice.margin)
    if cheapest != best:
        return f"{title(cheapest)} is within {margin} of {title(best)}, {_saving(choice, cheapest, best)}."
    among = f"Of the arms that {_kept(choice)}, " if choice.ruled_out else ""
    if not choice.points[best].placed:
        return f"{among}{title(best)} has the best {quality}. Its {price} is unknown, so no saving can be shown."
    if not choice.cheaper:
        known = "" if all(point.placed for point in choice.points.values()) else " that is known"
        return f"{among}{title(best)} has both the best {quality} and the lowest {price}{known}."
    nearest = min(choice.cheaper, key=choice.worst_loss)
    loss = choice.worst_loss(nearest)
    behind = f"may be {scale_of(choice.quality).gap(loss)} behind" if math.isfinite(loss) else "has too few cases"
    return (
        f"No arm with lower {price} is shown to be within {margin} of {title(best)}: "
        f"{title(nearest)}, {_saving(choice, nearest, best)}, {behind}."
    )


def notes(choice: Choice) -> list[str]:
    """What the conclusion leaves out."""
    data, price = choice.quality.data, choice.price
    found = [each.marked_sentence(data) for each in reversed(choice.ruled_out.values())]
    unpriced = data.per_arm(price.reading.unscored & data.counted & ~data.errored & ~data.bad_replies)
    for arm, rows in unpriced.items():
        if rows and price.estimates[arm].n:
            found.append(
                f"The {price.metric.label} of {data.title(arm)} leaves out {count(int(rows), 'call')} that had none."
            )
        elif rows:
            found.append(f"The {price.metric.label} of {data.title(arm)} is unknown, so it is not drawn.")
    if doubtful := [f"{n:,.0f} in {data.title(arm)}" for arm, n in data.per_arm(choice.doubtful).items() if n]:
        found.append(f"Calls that are unscored or were run again count against the choice: {listed(doubtful)}.")
    for guardrail in data.deciding:
        if choice.cheapest and guardrail.budget_state(choice.cheapest) == "not demonstrated":
            name, label = data.title(choice.cheapest), guardrail.metric.label
            found.append(f"{name} is inside its budget on {label}, but these cases do not show that it stays so.")
    if data.facts.dropped:
        found.append("The race stopped some arms early, so their figures are from fewer cases.")
    if choice.corrected:
        found.append(
            f"These are the judge's figures for {choice.quality.metric.label}. The choice heeds the corrected ones too."
        )
    return found


def table(choice: Choice) -> Table:
    quality, price = scale_of(choice.quality), scale_of(choice.price).bare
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
    header = ["arm", choice.quality.metric.label, tradeoff_chart.price_title(choice.price), ""]
    return Table(title="Each arm", header=header, rows=rows)


def as_text(choice: Choice) -> str:
    return plain("\n\n".join(filter(None, [conclusion(choice), str(table(choice)), "\n".join(notes(choice))])))


def as_html(
    choice: Choice,
    controls: dict[str, list[tuple[str, str, bool]]] | None = None,
    chart: Callable[[Chart], Markup] = chart_html,
) -> Markup:
    """`controls` has each row of buttons by its label, and each button's text, choice and whether it is pressed."""
    drawn = any(point.placed for point in choice.points.values())
    return render_html(
        "tradeoff",
        controls=controls or {},
        conclusion=conclusion(choice),
        chart=chart(tradeoff_chart.picture(choice)) if drawn else None,
        has_frontier=sum(point.frontier for point in choice.points.values()) > 1,
        notes=notes(choice),
        figures=table(choice),
        colours=list(arm_colours(choice.quality.data.arms).values()),
    )


def _margins(data: ResultData) -> tuple[float, ...]:
    """The margins to offer: some points of a rate, or like shares of an amount."""
    assert data.main is not None
    if data.main.is_rate:
        return _RATE_MARGINS
    return tuple(float(f"{share * data.main.grid.scale:.2g}") for share in _RATE_MARGINS)


def _draw(data: ResultData, links: Links, chosen: str) -> Markup:
    prices, margins = usual_prices(data), _margins(data)
    against, _, step = (chosen or f"{next(iter(prices))} {_RATE_MARGINS.index(MARGIN)}").partition(" ")
    choice = Choice(data.once(assess), against, margins[int(step)])
    controls = {
        "Against": [(name, f"{column} {step}", column == against) for column, name in prices.items()],
        "Good enough is within": [
            (_margin_text(choice, margin), f"{against} {place}", place == int(step))
            for place, margin in enumerate(margins)
        ],
    }
    return as_html(choice, controls if links.live else None, links.chart)


def _offered(data: ResultData) -> bool:
    return data.settings.metric is not None and len(data.arms) > 1 and bool(usual_prices(data))


TRADEOFF = Tab(name="Trade-off", offered=_offered, draw=_draw)
