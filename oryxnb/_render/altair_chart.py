"""The Altair face of a chart. Importing Altair is slow, so only `chart()` comes here."""

from typing import Any

import altair as alt

from oryxnb._render.charts import Picture, inline_svg, svg
from oryxnb._render.jinja import styled


class Chart(alt.VConcatChart):
    """An Altair chart that shows as SVG, where Altair's own renderer would need the network."""

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        spec = self.to_dict()
        return {
            "text/html": styled(inline_svg(spec)),
            "image/svg+xml": svg(spec),
            "text/plain": spec.get("description", ""),
        }


def as_altair(picture: Picture) -> Chart:
    panels = [alt.LayerChart.from_dict(panel) for panel in picture.panels]
    spec: dict[str, Any] = picture.spec | {"vconcat": panels}
    return Chart(**spec)
