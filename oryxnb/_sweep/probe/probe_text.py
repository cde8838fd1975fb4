"""The words of a noise probe."""

from collections.abc import Callable

from markupsafe import Markup

from oryxnb._sweep.bill_text import duration
from oryxnb._sweep.probe.noise_figures import Noise, NoiseFigure
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import Scale, count, money, percent


def _shown(figure: NoiseFigure, write: Callable[[float], str]) -> str:
    if figure.value is None:
        return "unknown" if figure.state == "unmeasured" else figure.state.replace("_", " ")
    return write(figure.value) + " (estimated)" * (figure.state == "estimated")


def _title(probe: Noise) -> str:
    return f"Noise of {probe.column}: {count(probe.outputs, 'output')}, each judged {count(probe.repeats, 'time')}"


def probe_conclusion(probe: Noise) -> str:
    noise, flips = probe.difference_noise, probe.flip_rate.value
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
    if probe.is_rate and flips is not None:
        does = f"changes its answer on {percent(flips)} of outputs"
    else:
        does = f"varies by about {scale.value(probe.output_sd.value or 0)} on one output"
    return (
        f"{probe.column} {does}, which moves a difference between two arms over {count(probe.cases, 'case')} by "
        f"about {scale.gap(noise.value)}; the verdict's intervals already allow for that."
    )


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
        ("output sd", _shown(probe.output_sd, plain), "of one output's scores"),
        ("difference noise", _shown(probe.difference_noise, plain), f"sd of a difference over {probe.cases:,} cases"),
        ("calls", str(took.calls), calls),
        ("latency", _shown(took.latency_s, duration), "of a successful call"),
        ("time in failed calls", _shown(took.failed_time_s, lambda s: duration(s) if s else "none"), ""),
        ("cost", _shown(took.cost, money), ""),
        ("full run, time", _shown(took.projected_time_s, duration), "to judge every output once"),
        ("full run, cost", _shown(took.projected_cost, money), ""),
    ]


def probe_text(probe: Noise) -> str:
    rows = [f"  {name:<21} {value:>10}  {meaning}".rstrip() for name, value, meaning in _rows(probe)]
    return "\n".join([probe_conclusion(probe), _title(probe), *rows, *probe.warnings])


def probe_html(probe: Noise) -> Markup:
    return render_html(
        "probe", conclusion=probe_conclusion(probe), title=_title(probe), rows=_rows(probe), warnings=probe.warnings
    )
