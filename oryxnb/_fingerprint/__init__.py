"""What code and data an arm or evaluator depends on."""
