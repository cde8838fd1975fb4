"""The verdict: rules and their findings, the conclusion, the gate and the charts."""
