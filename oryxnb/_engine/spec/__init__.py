"""A sweep as it was declared: its arms, cases and evaluators."""
