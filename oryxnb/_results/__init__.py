"""The public fronts of a result: `EvalResult`, `Metric`, `Verdict`, the viewer and the annotator."""
