"""What targets and evaluators call to evaluate agents: their tool calls, and conversations."""
