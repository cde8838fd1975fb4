"""Loads cases from OpenTelemetry GenAI traces."""

from oryxnb._traces.load import load_traces

__all__ = ["load_traces"]
