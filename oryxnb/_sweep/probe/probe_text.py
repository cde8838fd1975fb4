"""Formats the result of a noise probe."""

from collections.abc import Callable

from markupsafe import Markup

from oryxnb._sweep.bill_text import format_duration
from oryxnb._sweep.probe.noise_figures import Figure, Noise
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import Scale, count, money, percent


def _format(figure: Figure, format_value: Callable[[float], str]) -> str:
    if figure.value is None:
        return "unknown" if figure.state == "unmeasured" else figure.state.replace("_", " ")
    text = format_value(figure.value)
    return f"{text} (estimated)" if figure.state == "estimated" else text


def _title(probe: Noise) -> str:
    return f"Noise of {probe.column}: {count(probe.outputs, 'output')}, each judged {count(probe.repeats, 'time')}"


def probe_conclusion(probe: Noise) -> str:
    noise, flip_rate = probe.difference_noise, probe.flip_rate.value
    if noise.value is None:
        why = {
            "failed": "every judgement failed",
            "not_applicable": "it answers in words, and not with a score or a pass or fail",
            "insufficient_samples": "no output was judged twice",
        }.get(noise.state, "no judgement has been made")
        return f"The noise of {probe.column} is unknown: {why}."
    if not noise.value:
        return f"{probe.column} never changed its answer on the {count(probe.outputs, 'output')} that it judged again."
    scale = Scale(probe.is_rate)
    if probe.is_rate and flip_rate is not None:
        behaviour = f"changes its answer on {percent(flip_rate)} of outputs"
    else:
        behaviour = f"varies by about {scale.value(probe.output_sd.value or 0)} on one output"
    return (
        f"{probe.column} {behaviour}, which moves a difference between two arms over {count(probe.cases, 'case')} by "
        f"about {scale.gap(noise.value)}; the verdict's intervals already allow for that."
    )


def _rows(probe: Noise) -> list[tuple[str, str, str]]:
    decimal, usage = "{:.3f}".format, probe.accounting
    calls = (
        f"{usage.new_calls} new, {usage.failed} failed, "
        f"{usage.unparseable} of them unparseable, {usage.retries} retried"
    )
    return [
        ("flip rate", _format(probe.flip_rate, percent), "outputs on which pass or fail was not unanimous"),
        ("consistency", _format(probe.consistency, decimal), "1 minus the relative variability"),
        (
            "relative variability",
            _format(probe.relative_variability, decimal),
            "spread over mean of one output's scores",
        ),
        ("aggregate sd", _format(probe.aggregate_sd, decimal), "of the mean over these outputs, from round to round"),
        ("noise ceiling", _format(probe.noise_ceiling, decimal), "how far one output's score moves when judged again"),
        ("output sd", _format(probe.output_sd, decimal), "of one output's scores"),
        (
            "difference noise",
            _format(probe.difference_noise, decimal),
            f"sd of a difference over {probe.cases:,} cases",
        ),
        ("calls", str(usage.calls), calls),
        ("latency", _format(usage.latency_s, format_duration), "of a successful call"),
        ("time in failed calls", _format(usage.failed_time_s, lambda s: format_duration(s) if s else "none"), ""),
        ("cost", _format(usage.cost, money), ""),
        ("full run, time", _format(usage.projected_time_s, format_duration), "to judge every output once"),
        ("full run, cost", _format(usage.projected_cost, money), ""),
    ]


def probe_text(probe: Noise) -> str:
    rows = [f"  {name:<21} {value:>10}  {meaning}".rstrip() for name, value, meaning in _rows(probe)]
    return "\n".join([probe_conclusion(probe), _title(probe), *rows, *probe.warnings])


def probe_html(probe: Noise) -> Markup:
    return render_html(
        "probe", conclusion=probe_conclusion(probe), title=_title(probe), rows=_rows(probe), warnings=probe.warnings
    )
