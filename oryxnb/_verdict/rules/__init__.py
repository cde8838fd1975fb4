"""The rules of a verdict, by topic.

To add one, write a `Finding` subclass and a function that yields it, and list the function in `assessment.RULES`.
"""
