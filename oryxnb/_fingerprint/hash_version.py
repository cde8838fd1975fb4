"""The rules of a digest that have changed between releases, as they are now. `_store/migrations` has the old ones."""

from types import FunctionType
from typing import Any

from oryxnb._core import redaction
from oryxnb._fingerprint import agents, annotated, langchain, modules, source


class HashVersion:
    """Each `label` is the name under which the walk reached the value.

    Attributes:
        covers_ignored_libraries: Whether a library's unreadable object stays in the digest when `ignore=` names it.
        covers_report_evaluators: Whether a report evaluator's class and fields are in the digest.
        skipped_members: The members of a class that are not in it.
    """

    covers_ignored_libraries = True
    covers_report_evaluators = True
    skipped_members = annotated.MADE_BY_PYTHON

    def function_text(self, function: FunctionType, label: str) -> str | tuple[Any, ...]:
        return source.text_of(function.__code__)

    def module_text(self, module: modules.Module, label: str) -> str:
        return modules.tree_text(module.tree) + ascii(module.plain_settings)

    def followed_names(self, function: FunctionType, shadowed: set[str]) -> set[str]:
        """Which outer names are followed, of those that a comprehension also uses for its variable."""
        return shadowed

    def without_secrets(self, value: Any, label: str, left_out: dict[str, None]) -> Any:
        """What plain data is digested as."""
        return redaction.without_secrets(value, label, left_out)

    def holds_secret(self, variable: str) -> bool:
        """Whether an environment variable is left out."""
        return redaction.holds_secret(variable)

    def covers_evaluate_async(self, label: str) -> bool:
        """Whether an evaluator's own `evaluate_async` is in the digest."""
        return True

    def further_settings(self, value: Any, label: str) -> dict[str, Any]:
        """The settings of an agent, a model or a tool that `agents.parts` does not name."""
        return agents.further_settings(value)

    def langchain_parts(self, value: Any) -> dict[str, Any] | None:
        return langchain.parts(value)


CURRENT = HashVersion()
