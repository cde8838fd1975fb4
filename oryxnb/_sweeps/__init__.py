"""The public fronts of a sweep: `Sweep`, `TaskEval`, approval, the history and the panel's state."""
