"""An axis value that replaces text in a prompt."""

from dataclasses import dataclass

from oryxnb._core.errors import VariantError


@dataclass(frozen=True)
class Variant:
    """One edit to a prompt, as an axis value. It fails loudly once the text that it replaces is gone.

    Args:
        old: The text to replace, wherever it occurs.
        new: What to put there.

    Example:
        >>> Variant("briefly", "in detail")("Answer briefly.")
        'Answer in detail.'
    """

    old: str
    new: str

    def __post_init__(self) -> None:
        if not (isinstance(self.old, str) and self.old and isinstance(self.new, str)):
            raise VariantError("A Variant takes the text to replace, which cannot be empty, and its replacement.")

    def apply(self, text: str) -> str:
        """Return `text` with every `old` replaced by `new`.

        Args:
            text: The prompt.

        Raises:
            VariantError: If `old` is not in `text`. The arm would otherwise measure the unedited prompt.

        Example:
            >>> Variant("kind", "curt").apply("Be kind.")
            'Be curt.'
        """
        if self.old not in text:
            raise VariantError(f"The text {self.old!r:.120} is not in the prompt. Update the Variant to match it.")
        return text.replace(self.old, self.new)

    __call__ = apply

    def __str__(self) -> str:
        return f"{self.old} -> {self.new}"

    def _oryx_identity(self) -> tuple[str, ...]:
        return "Variant", self.old, self.new
