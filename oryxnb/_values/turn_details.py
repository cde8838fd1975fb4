"""What the agent did in each turn of a conversation, read from the requests that `converse` marked."""

import json
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from oryxnb._core.redaction import redact
from oryxnb._core.steps import Step
from oryxnb._ui.numbers import count, price
from oryxnb._values.contents import Turn


class TurnDetails(NamedTuple):
    """The tool calls behind one of the agent's messages, and a summary of its requests."""

    calls: tuple[str, ...] = ()
    figures: str = ""


class ChatSource(NamedTuple):
    """The call that a conversation came from. `steps` reads its requests, and `tools` names the tools it called."""

    arm: str
    steps: Callable[[], Sequence[Step]]
    tools: Collection[str]

    def details(self, messages: Sequence[Turn]) -> list[TurnDetails]:
        """Return the details of each message. All are empty unless the requests fit this conversation alone."""
        details = [TurnDetails()] * len(messages)
        if [message.role for message in messages] != ["user", "assistant"] * (len(messages) // 2):
            return details
        own = (step for step in self.steps() if step.is_own and step.turn and not step.earlier)
        turns = [(number or 0, list(steps)) for number, steps in groupby(own, key=lambda step: step.turn)]
        numbers = [number for number, _ in turns]
        if numbers == sorted(set(numbers)) and 2 * max(numbers, default=0) <= len(messages):
            for number, steps in turns:
                details[2 * number - 1] = self._details_of(steps)
        return details

    def _details_of(self, steps: Sequence[Step]) -> TurnDetails:
        calls = (call for step in steps if step.reply for call in step.reply.tool_calls if call.name in self.tools)
        costs = [step.cost for step in steps]
        cost = "cost unknown" if None in costs else price(sum(filter(None, costs)), "turn")
        return TurnDetails(
            calls=tuple(redact(f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})") for call in calls),
            figures=f"{count(len(steps), 'request')}, {cost}",
        )
