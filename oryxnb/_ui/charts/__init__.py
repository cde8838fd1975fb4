"""The parts of Vega-Lite charts, and their drawing as SVG."""
