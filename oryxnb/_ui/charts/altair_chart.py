"""The Altair face of a chart. Importing Altair is slow, so only `chart()` comes here."""

from typing import Any

import altair as alt

from oryxnb._ui.charts.parts import CONFIG, PADDING, Chart, Frame
from oryxnb._ui.charts.svg import inline_svg, svg
from oryxnb._ui.jinja import styled


class _Offline:
    """Shows as SVG, where Altair's own renderer would need the network; so do charts joined with `|` and `&`."""

    def to_dict(self, *args: Any, **options: Any) -> dict[str, Any]:
        spec: dict[str, Any] = super().to_dict(*args, **options)  # type: ignore[misc]
        if not (options.get("context") or {}).get("top_level", True) or options.get("format") == "vega":
            return spec
        # Altair refuses to join charts that have a style of their own, so it is added only on the way out.
        return {"padding": PADDING} | spec | {"config": CONFIG | spec.get("config", {})}

    def __or__(self: Any, other: Any) -> "ChartRow":
        return ChartRow(hconcat=[self, other])

    def __and__(self: Any, other: Any) -> "ChartColumn":
        return ChartColumn(vconcat=[self, other])

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        spec = self.to_dict()
        spec.setdefault("description", _described(spec))
        return {"text/html": styled(inline_svg(spec)), "image/svg+xml": svg(spec), "text/plain": spec["description"]}


class ChartColumn(_Offline, alt.VConcatChart):
    """Panels one under another."""


class ChartRow(_Offline, alt.HConcatChart):
    """Charts side by side."""


def _described(spec: dict[str, Any]) -> str:
    parts = [*spec.get("hconcat", ()), *spec.get("vconcat", ())]
    return spec.get("description") or " ".join(filter(None, map(_described, parts)))


def as_altair(picture: Chart) -> ChartColumn:
    """A picture as a chart that can be changed, joined and saved as any of Altair's."""
    return ChartColumn(
        vconcat=[alt.LayerChart.from_dict(panel(Frame())) for panel in picture.panels], description=picture.description
    )
