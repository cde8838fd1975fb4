"""A call's model requests as HTML: each step with what was sent, what came back, and what it took."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from markupsafe import Markup

from oryxnb._core.redaction import redact_error
from oryxnb._core.steps import TARGET, Message, Step
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count, price
from oryxnb._values.contents import Turn
from oryxnb._values.drawing import Look, drawn_turn, turns_html, value_html

_STEPS = 20


def _turn(message: Message, tools: dict[str | None, str]) -> Turn:
    """A message without its ids, which differ on every call. `tools` has each call's name by its id."""
    role = message.role if message.answers is None else f"result of {tools.get(message.answers, message.answers)}"
    calls = [{f"calls {call.name}": call.arguments} for call in message.tool_calls]
    text = [message.text] if message.text else []
    return Turn(role, (*text, *message.images, *calls))


def new_turns(steps: Sequence[Step]) -> list[tuple[int, list[Turn]]]:
    """For each step, how many messages it carries on from an earlier step, and the rest with its reply."""
    messages = [message for step in steps for message in (*step.messages, step.reply) if message]
    tools = {call.id: call.name for message in messages for call in message.tool_calls}
    found, conversations = [], list[list[Turn]]()
    for step in steps:
        sent = [_turn(message, tools) for message in step.messages]
        # Two conversations may take turns, as an agent's and a judge's do.
        earlier = max((each for each in conversations if sent[: len(each)] == each), key=len, default=[])
        whole = [*sent, _turn(step.reply, tools)] if step.reply else sent
        conversations = [*(each for each in conversations if each is not earlier), whole]
        found.append((len(earlier), whole[len(earlier) :]))
    return found


def _target_turns(steps: Sequence[Step]) -> list[Turn]:
    return [
        turn for step, (_, turns) in zip(steps, new_turns(steps), strict=True) if step.by == TARGET for turn in turns
    ]


def _figures(step: Step) -> list[str]:
    figures = [step.model or step.provider or "unknown model"]
    tokens = {"in": step.input_tokens, "cached": step.cached_tokens or None, "out": step.output_tokens}
    figures += [f"{count(number, 'token')} {what}" for what, number in tokens.items() if number is not None]
    figures += [f"{step.duration_s:.2f} s", "cost unknown" if step.cost is None else price(step.cost, "request")]
    if step.status is not None and step.status >= 400:
        figures.append(f"status {step.status}")
    return figures


def _note(step: Step, carried: int) -> str:
    if not step.messages and step.reply is None and not step.error:
        return "Its text was not kept."
    return f"After the {count(carried, 'message')} above:" if carried else ""


def steps_html(
    steps: Sequence[Step], look: Look, versus: tuple[str, Sequence[Step]] | None = None, *, baseline: bool = False
) -> Markup:
    """A transcript. A conversation that grows from step to step shows each message once.

    Args:
        versus: Another arm's name and steps. The first message in which the two targets differ is marked.
        baseline: Mark what differs there as removed, not as added.
    """
    name, fork, rival, ending = "", None, None, ""
    if versus:
        name = versus[0]
        pairs = enumerate(zip_longest(_target_turns(steps), _target_turns(versus[1])))
        fork, own, rival = next(((at, a, b) for at, (a, b) in pairs if a != b), (None, None, None))
        if fork is not None and own is None:
            ending = f"It ends here, where {name} goes on."

    shown = steps if look.whole else steps[:_STEPS]
    drawn: list[dict[str, Any]] = []
    place = 0
    for number, (step, (carried, turns)) in enumerate(zip(shown, new_turns(shown), strict=True), 1):
        messages = []
        for turn in turns:
            if step.by == TARGET and place == fork:
                marked = drawn_turn(turn, look, [rival] if rival else [], baseline)
                messages.append(replace(marked, note=f"first differs from {name} here"))
            else:
                messages.append(drawn_turn(turn, look))
            place += step.by == TARGET
        drawn.append(
            {
                "title": f"Step {number}" if step.by == TARGET else f"Step {number}, by {step.by}",
                "figures": _figures(step),
                "replayed": step.replayed,
                "truncated": step.truncated,
                "note": _note(step, carried),
                "turns": turns_html(messages, look),
                "error": step.error and value_html(redact_error(step.error), replace(look, rendered=False)),
            }
        )
    return render_html("case_steps", steps=drawn, left_out=len(steps) - len(shown), ending=ending, unfold=look.unfold)


def folded_steps_html(steps: Sequence[Step], look: Look) -> Markup:
    """A transcript that is at hand already, folded under its title; nothing where there are no steps."""
    if not steps:
        return Markup()
    folded = Markup('<details class="oryx-fold"><summary>Transcript, {}</summary>{}</details>')
    return folded.format(count(len(steps), "step"), steps_html(steps, look))
