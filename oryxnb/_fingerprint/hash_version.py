"""The current form of the digest rules that have changed between releases. `_store/migrations` has the old ones."""

from types import FunctionType
from typing import Any

from oryxnb._core import redaction
from oryxnb._fingerprint import agents, annotated, langchain, modules, source


class HashVersion:
    """The rules for computing digests. Each `label` is the name under which the walk reached the value.

    Attributes:
        covers_ignored_libraries: Whether a library's unreadable object stays in the digest when `ignore=` names it.
        covers_report_evaluators: Whether a report evaluator's class and fields are in the digest.
        skipped_members: The members of a class that are left out of the digest.
    """

    covers_ignored_libraries = True
    covers_report_evaluators = True
    skipped_members = annotated.GENERATED_MEMBERS

    def function_text(self, function: FunctionType, label: str) -> str | tuple[Any, ...]:
        return source.text_of(function.__code__)

    def module_text(self, module: modules.Module, label: str) -> str:
        return modules.tree_text(module.tree) + ascii(module.plain_settings)

    def followed_names(self, function: FunctionType, shadowed: set[str]) -> set[str]:
        """Return which of the outer names that a comprehension variable shadows are followed."""
        return shadowed

    def without_secrets(self, value: Any, label: str, omitted_secrets: dict[str, None]) -> Any:
        """Return plain data as it is digested, and add the names of its secrets to `omitted_secrets`."""
        return redaction.without_secrets(value, label, omitted_secrets)

    def holds_secret(self, variable: str) -> bool:
        """Whether an environment variable is left out of the digest as a secret."""
        return redaction.holds_secret(variable)

    def covers_evaluate_async(self, label: str) -> bool:
        """Whether a user-defined `evaluate_async` is in the digest."""
        return True

    def extra_settings(self, value: Any, label: str) -> dict[str, Any]:
        """Return the settings of an agent, a model or a tool that `agents.parts` does not include."""
        return agents.extra_settings(value)

    def langchain_parts(self, value: Any) -> dict[str, Any] | None:
        return langchain.parts(value)


CURRENT = HashVersion()
