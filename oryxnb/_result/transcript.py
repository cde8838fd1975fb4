"""A readable transcript of one call's model requests."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import indent

from oryxnb._arms.axes import require_arm
from oryxnb._core import column_names
from oryxnb._core.errors import SetupError, did_you_mean
from oryxnb._core.printable import escape_unprintable
from oryxnb._core.steps import TARGET, Message, Step
from oryxnb._metrics.result_data import ResultData
from oryxnb._ui.jinja import standalone_html
from oryxnb._ui.numbers import count, price
from oryxnb._values.steps_html import new_turns, steps_html
from oryxnb._values.value_html import RenderOptions


@dataclass(frozen=True, kw_only=True, repr=False)
class Transcript:
    """What the models were sent for one row of a result, and what they replied. Display it, or `print` it.

    Attributes:
        arm: The row's arm, with its `case_name` and `rep`.
        steps: The target's requests in order, then its evaluators'. Each has `by`, `model`, `messages` and `reply`,
            and its tokens, cost and time. A message has a `role`, `text`, `images` and `tool_calls`.

    Example:
        >>> result = ev.sweep(str, cases=[{"name": "a", "question": "Why?"}], confirm=False)
        >>> [(step.model, step.reply.text) for step in result.transcript("a").steps]
        []
    """

    arm: str
    case_name: str
    rep: int
    steps: Sequence[Step]

    def __str__(self) -> str:
        return escape_unprintable("\n".join(self._lines()))

    __repr__ = __str__

    def _repr_html_(self) -> str | None:
        return str(standalone_html(steps_html(self.steps, RenderOptions(whole=True)), "case")) if self.steps else None

    def _lines(self) -> Iterator[str]:
        yield f"{self.case_name} in {self.arm}" + (f", repeat {self.rep}" if self.rep else "")
        if not self.steps:
            yield "No model request was recorded for this call."
        for number, (step, (repeated, _)) in enumerate(zip(self.steps, new_turns(self.steps), strict=True), 1):
            yield ""
            yield f"Step {number}: {', '.join(_step_details(step))}"
            if repeated:
                yield f"  After the {count(repeated, 'message')} above:"
            for message in step.messages[repeated:]:
                yield _format_message(message, message.role)
            if step.reply:
                yield _format_message(step.reply, "reply")
            if step.error:
                yield f"  error: {step.error}"
            elif not (step.messages or step.reply):
                yield "  Its text was not kept."


def _step_details(step: Step) -> Iterator[str]:
    yield step.model or "unknown model"
    if step.by != TARGET:
        yield f"by {step.by}"
    if step.role:
        yield f"as {step.role}"
    if step.input_tokens is not None:
        yield f"{step.input_tokens:,} tokens in, {step.output_tokens:,} out"
    yield "cost unknown" if step.cost is None else price(step.cost, "request")
    if step.replayed:
        yield "replayed"
    if step.truncated:
        yield "cut off at the token limit"


def _format_message(message: Message, title: str) -> str:
    pieces = [message.text] if message.text else []
    pieces += [f"[image, {len(image):,} bytes]" for image in message.images]
    pieces += [f"calls {call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in message.tool_calls]
    return f"  {title}: " + indent("\n".join(pieces), "    ").lstrip()


def transcript_of(data: ResultData, case: str, arm: str | None, rep: int) -> Transcript:
    """The model requests of one row."""
    df, arms = data.df, list(data.arms)
    if arm is None and len(arms) > 1:
        raise SetupError(f"Say which arm's transcript, such as transcript({case!r}, {arms[0]!r}).")
    arm = arms[0] if arm is None else arm
    require_arm(arm, arms)
    rows = df[df[column_names.ARM] == arm]
    names = rows[column_names.CASE].astype(str)
    repeats = rows[column_names.REP][names == case].tolist()
    if not repeats:
        raise SetupError(f"Arm {arm!r} has no call for a case {case!r}.{did_you_mean(case, names)}")
    if rep not in repeats:
        raise SetupError(f"Case {case!r} has no repeat {rep!r} in arm {arm!r}; it has {repeats}.")
    transcripts = data.settings.transcripts
    steps = tuple(transcripts.steps(arm, case, rep)) if transcripts else ()
    return Transcript(arm=arm, case_name=case, rep=rep, steps=steps)
