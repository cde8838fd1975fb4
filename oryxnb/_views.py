"""Registers each feature's widget with `oryxnb.widget`, by importing it."""

from oryxnb._labels.annotator import annotator_view
from oryxnb._result import result_view
from oryxnb._review.viewer import viewer_view
from oryxnb._sweep.panel import panel_view

__all__ = ["annotator_view", "panel_view", "result_view", "viewer_view"]
