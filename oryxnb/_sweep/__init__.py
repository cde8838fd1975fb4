"""`Sweep` and `TaskEval`: approval, the panel, the history and stopping early."""
