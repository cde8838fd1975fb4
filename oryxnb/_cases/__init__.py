"""Files and rows to cases."""
