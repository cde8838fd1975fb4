"""The typed parameters of a `TaskEval`. Each reads its value from Python or from a flag's text."""

import datetime as dt
import json
import math
from collections.abc import Iterable, Mapping
from enum import Enum
from numbers import Integral, Real
from typing import Any

from oryxnb._core import boolean_words
from oryxnb._core.errors import ArgumentError

REQUIRED: Any = ...


class Parameter:
    """A setting of a `TaskEval`, read as `self.<name>`. This base class takes any value or flag text unchanged.

    Args:
        default: Its value where none is given. Without one, it is required.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> from oryxnb import TaskEval
        >>> class Answer(TaskEval):
        ...     tone = Parameter("warm", description="How the reply sounds.")
        >>> Answer().tone, Answer(tone="curt").tone
        ('warm', 'curt')
    """

    metavar = "TEXT"
    wanted = "text"

    def __init__(self, default: Any = REQUIRED, *, significant: bool = True, description: str = "") -> None:
        self.significant, self.description = significant, description
        self.default = default if default is REQUIRED or default is None else self.read("default", default)

    def __get__(self, instance: object, owner: type) -> Any:
        return self  # An instance keeps its value under the same name, which takes precedence.

    def read(self, name: str, value: Any) -> Any:
        """Convert a value to this parameter's type.

        Args:
            name: The parameter's name, for error messages.
            value: A Python value, or a flag's text.

        Raises:
            ArgumentError: If the value cannot be converted.

        Example:
            >>> IntParameter().read("top_k", "5")
            5
        """
        try:
            return self._convert(value)
        except (ValueError, TypeError, KeyError):
            raise ArgumentError(f"{name} must be {self.wanted}, not {value!r:.80}.") from None

    def _convert(self, value: Any) -> Any:
        return value


def _require_type(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        raise TypeError
    return value


class IntParameter(Parameter):
    """A whole number.

    Args:
        default: Its value where none is given. Without one, it is required.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> IntParameter(3).read("top_k", "5")
        5
    """

    metavar, wanted = "INTEGER", "a whole number"

    def _convert(self, value: Any) -> int:
        return int(_require_type(value, str, Integral))


class FloatParameter(Parameter):
    """A finite number.

    Args:
        default: Its value where none is given. Without one, it is required.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> FloatParameter(0.2).read("temperature", "0.7")
        0.7
    """

    metavar, wanted = "NUMBER", "a number"

    def _convert(self, value: Any) -> float:
        if not math.isfinite(number := float(_require_type(value, str, Real))):
            raise ValueError
        return number


class BoolParameter(Parameter):
    """True or false; false by default. As a flag, `--name`, or `--name true --name false` to sweep it.

    Args:
        default: Its value where none is given.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> BoolParameter().read("verbose", "true")
        True
    """

    metavar, wanted = "[true|false]", "true or false"

    def __init__(self, default: Any = False, *, significant: bool = True, description: str = "") -> None:
        super().__init__(default, significant=significant, description=description)

    def _convert(self, value: Any) -> bool:
        words = boolean_words.PLAIN | boolean_words.DIGITS
        return words[str(_require_type(value, str, bool)).lower()]


class ChoiceParameter(Parameter):
    """One of `choices`.

    Args:
        choices: The values that it may have. A flag gives one as its text.
        default: Its value where none is given. Without one, it is required.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> ChoiceParameter([256, 1024], 256).read("max_tokens", "1024")
        1024
    """

    def __init__(
        self,
        choices: Iterable[Any],
        default: Any = REQUIRED,
        *,
        significant: bool = True,
        description: str = "",
    ) -> None:
        self._by_text = self._choices_by_text(choices)
        self.metavar, self.wanted = f"[{'|'.join(self._by_text)}]", f"one of {', '.join(self._by_text)}"
        super().__init__(default, significant=significant, description=description)

    def _choices_by_text(self, choices: Iterable[Any]) -> dict[str, Any]:
        if isinstance(choices, str):
            raise ArgumentError(f"A ChoiceParameter takes a list of choices first, not {choices!r}.")
        return {str(choice): choice for choice in choices}

    def _convert(self, value: Any) -> Any:
        for choice in self._by_text.values():
            if choice is value or choice == value:
                return choice
        return self._by_text[_require_type(value, str)]


class EnumParameter(ChoiceParameter):
    """A member of `enum`, which a flag gives by name or by value.

    Args:
        enum: The `Enum` class.
        default: Its value where none is given. Without one, it is required.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> Tone = Enum("Tone", ["WARM", "CURT"])
        >>> EnumParameter(Tone, Tone.WARM).read("tone", "CURT")
        <Tone.CURT: 2>
    """

    def __init__(
        self, enum: type[Enum], default: Any = REQUIRED, *, significant: bool = True, description: str = ""
    ) -> None:
        super().__init__(enum, default, significant=significant, description=description)

    def _choices_by_text(self, choices: Iterable[Any]) -> dict[str, Any]:
        return {member.name: member for member in choices}

    def _convert(self, value: Any) -> Any:
        if isinstance(value, Enum) or value in self._by_text:
            return super()._convert(value)
        by_value = {str(member.value): member for member in self._by_text.values()}
        return by_value[str(value)]


class ListParameter(Parameter):
    """A list, written as JSON in a flag. In a sweep a flat list is one value, and a list of lists is an axis.

    Args:
        default: Its value where none is given. Without one, it is required.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> ListParameter([]).read("stop", '["END"]')
        ['END']
    """

    metavar, wanted = "JSON", 'a list, such as ["a", "b"]'

    def _convert(self, value: Any) -> list[Any]:
        return list(_require_type(json.loads(value) if isinstance(value, str) else value, list, tuple))


class DictParameter(Parameter):
    """A dict, written as JSON in a flag.

    Args:
        default: Its value where none is given. Without one, it is required.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> DictParameter({}).read("settings", '{"top_p": 0.9}')
        {'top_p': 0.9}
    """

    metavar, wanted = "JSON", 'a dict, such as {"top_p": 0.9}'

    def _convert(self, value: Any) -> dict[Any, Any]:
        return dict(_require_type(json.loads(value) if isinstance(value, str) else value, Mapping))


class DateParameter(Parameter):
    """A date.

    Args:
        default: Its value where none is given. Without one, it is required.
        significant: False keeps it out of the call key, for a setting that cannot change an output.
        description: Its help on the command line.

    Example:
        >>> DateParameter().read("since", "2026-01-31")
        datetime.date(2026, 1, 31)
    """

    metavar, wanted = "YYYY-MM-DD", "a date, such as 2026-01-31"

    def _convert(self, value: Any) -> dt.date:
        date: dt.date = dt.date.fromisoformat(value) if isinstance(value, str) else _require_type(value, dt.date)
        return date
