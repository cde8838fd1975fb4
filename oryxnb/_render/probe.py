"""The words of a noise probe."""

from collections.abc import Callable

from markupsafe import Markup

from oryxnb._analysis.noise_figures import Figure, Noise
from oryxnb._render.bill import duration
from oryxnb._render.jinja import render_html
from oryxnb._render.numbers import count, money, percent


def _shown(figure: Figure, write: Callable[[float], str]) -> str:
    if figure.value is None:
        return "unknown" if figure.state == "unmeasured" else figure.state.replace("_", " ")
    return write(figure.value) + " (estimated)" * (figure.state == "estimated")


def _title(probe: Noise) -> str:
    return f"Noise of {probe.column}: {count(probe.outputs, 'output')}, each judged {count(probe.repeats, 'time')}"


def _rows(probe: Noise) -> list[tuple[str, str, str]]:
    plain, took = "{:.3f}".format, probe.accounting
    calls = (
        f"{took.new_calls} new, {took.failed} failed, {took.unparseable} of them unparseable, {took.retries} retried"
    )
    return [
        ("flip rate", _shown(probe.flip_rate, percent), "outputs on which pass or fail was not unanimous"),
        ("consistency", _shown(probe.consistency, plain), "1 minus the relative variability"),
        ("relative variability", _shown(probe.relative_variability, plain), "spread over mean of one output's scores"),
        ("aggregate sd", _shown(probe.aggregate_sd, plain), "of the mean over these outputs, from round to round"),
        ("noise ceiling", _shown(probe.noise_ceiling, plain), "how far one output's score moves when judged again"),
        ("calls", str(took.calls), calls),
        ("latency", _shown(took.latency_s, duration), "of a successful call"),
        ("time in failed calls", _shown(took.failed_time_s, lambda s: duration(s) if s else "none"), ""),
        ("cost", _shown(took.cost, money), ""),
        ("full run, time", _shown(took.projected_time_s, duration), "to judge every output once"),
        ("full run, cost", _shown(took.projected_cost, money), ""),
    ]


def probe_text(probe: Noise) -> str:
    rows = [f"  {name:<21} {value:>10}  {meaning}".rstrip() for name, value, meaning in _rows(probe)]
    return "\n".join([_title(probe), *rows, *probe.warnings])


def probe_html(probe: Noise) -> Markup:
    return render_html("probe", title=_title(probe), rows=_rows(probe), warnings=probe.warnings)
