"""Converts a chart to Altair. Importing Altair is slow, so only `chart()` imports this module."""

from typing import Any

import altair as alt

from oryxnb._ui.charts.parts import CONFIG, PADDING, Chart, PanelLayout
from oryxnb._ui.charts.svg import inline_svg, svg
from oryxnb._ui.jinja import standalone_html


class _Offline:
    """Displays as SVG, since Altair's renderer needs the network. So do charts joined with `|` and `&`."""

    def to_dict(self, *args: Any, **options: Any) -> dict[str, Any]:
        spec: dict[str, Any] = super().to_dict(*args, **options)  # type: ignore[misc]
        if not (options.get("context") or {}).get("top_level", True) or options.get("format") == "vega":
            return spec
        # Altair refuses to join charts that have a config, so it is added only to the top-level specification.
        return {"padding": PADDING} | spec | {"config": CONFIG | spec.get("config", {})}

    def __or__(self: Any, other: Any) -> "ChartRow":
        return ChartRow(hconcat=[self, other])

    def __and__(self: Any, other: Any) -> "ChartColumn":
        return ChartColumn(vconcat=[self, other])

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        spec = self.to_dict()
        spec.setdefault("description", _description(spec))
        return {
            "text/html": standalone_html(inline_svg(spec)),
            "image/svg+xml": svg(spec),
            "text/plain": spec["description"],
        }


class ChartColumn(_Offline, alt.VConcatChart):
    """Panels one under another."""


class ChartRow(_Offline, alt.HConcatChart):
    """Charts side by side."""


def _description(spec: dict[str, Any]) -> str:
    parts = [*spec.get("hconcat", ()), *spec.get("vconcat", ())]
    return spec.get("description") or " ".join(filter(None, map(_description, parts)))


def as_altair(chart: Chart) -> ChartColumn:
    """Return an Altair chart, which can be changed, joined and saved like any other."""
    return ChartColumn(
        vconcat=[alt.LayerChart.from_dict(panel(PanelLayout())) for panel in chart.panels],
        description=chart.description,
    )
