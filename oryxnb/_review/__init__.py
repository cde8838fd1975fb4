"""Reading outputs: failures, confusion, the viewer and the report."""
