"""The rules of a verdict, their findings, and the gate."""
