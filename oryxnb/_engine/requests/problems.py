"""The names that `exchange` imports from here."""

from oryxnb._gateway.providers.problems import Problem, problem_of

__all__ = ["Problem", "problem_of"]
