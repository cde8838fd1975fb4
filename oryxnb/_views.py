"""Registers each feature's widget with `oryxnb.widget`, by importing it."""

from oryxnb._widgets import annotator, metric_card, panel, result_view, viewer

__all__ = ["annotator", "metric_card", "panel", "result_view", "viewer"]
