"""`EvalResult`, its view and its files."""
