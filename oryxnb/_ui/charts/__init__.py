"""The parts of Vega-Lite charts, and their rendering as SVG."""
