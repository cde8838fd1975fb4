"""Conversations between an agent and a scripted or simulated user."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_ai import Agent, UnexpectedModelBehavior
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart
from pydantic_ai.models import Model
from pydantic_evals.evaluators import LLMJudge

from oryxnb._core import loop
from oryxnb._core.callables import is_async
from oryxnb._core.errors import ArgumentError
from oryxnb._gateway.attribution import in_turn, role

Messages = list[dict[str, str]]
Speaker = Callable[[Messages], Any]

_END = "[END]"
# A target that calls `simulated_user` is keyed by that name, so an edit to these texts needs a new hash version.
_OPENING = "(The chat has opened. Write your first message.)"
_INSTRUCTIONS = """\
You play a person who is chatting with an assistant. The messages that you receive are the assistant's. Write only the \
person's next message, as briefly as people do in a chat. Never act as the assistant. Give details when you are asked \
for them, and invent none that are not below.

When your goal is met, or clearly cannot be met, write {end} and nothing else.

{persona}Your goal: {goal}"""


class _LastWords(str):
    """What a simulated user said as it ended, such as a last "yes". The agent still gets its turn."""


@dataclass(frozen=True)
class SimulatedUser:
    """A user who is played by a model. It has no state, so one can hold any number of conversations."""

    instructions: str
    model: Model | str

    def __call__(self, messages: Messages) -> str | None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            # In a sweep this runs on the loop that the target's own agents use, so they can share a client.
            agent, prompt, history = self._request(messages)
            with _errors_named():
                return _spoken(agent.run_sync(prompt, message_history=history).output, messages)
        return loop.wait_for(self.reply_async(messages))

    async def reply_async(self, messages: Messages) -> str | None:
        agent, prompt, history = self._request(messages)
        with _errors_named():
            return _spoken((await agent.run(prompt, message_history=history)).output, messages)

    def _request(self, messages: Messages) -> tuple[Agent[None, str], str, list[ModelMessage]]:
        """Return the agent, its prompt and its history, in which the two sides have changed places."""
        *earlier, last = [{"role": "assistant", "content": _OPENING}, *messages]
        history: list[ModelMessage] = [
            ModelResponse([TextPart(message["content"])])
            if message["role"] == "user"
            else ModelRequest.user_text_prompt(message["content"] or "(no reply)")
            for message in earlier
        ]
        agent = Agent(self.model, name="simulated_user", instructions=self.instructions)
        return agent, last["content"] or "(no reply)", history

    def _oryx_identity(self) -> LLMJudge:
        # Like a judge, it is keyed by its prompt, its model, and the server that the model's name refers to.
        return LLMJudge(self.instructions, model=self.model)


@contextmanager
def _errors_named() -> Iterator[None]:
    """Keep the user's blank or refused reply from reading as the agent's."""
    try:
        yield
    except UnexpectedModelBehavior as error:
        raise RuntimeError(f"The simulated user gave no usable reply: {error.message}") from error


def _spoken(reply: str, messages: Messages) -> str | None:
    text, ended, _ = reply.partition(_END)
    if text := text.strip():
        return _LastWords(text) if ended else text
    if not messages:
        raise RuntimeError("The simulated user ended the conversation before it began. Give it another model or goal.")
    return None


def simulated_user(goal: str, *, model: Model | str, persona: str | None = None) -> SimulatedUser:
    """Return a user for `converse`, played by a model until its goal is met or cannot be.

    Args:
        goal: What the user wants, with any facts that they know, such as an order number.
        model: A pydantic-ai model, or its name.
        persona: Who the user is, and how they write.

    Example:
        >>> user = ev.simulated_user("Get a refund for order 17.", model="openai:gpt-4o-mini", persona="In a hurry.")
    """
    if not (isinstance(goal, str) and goal.strip()):
        raise ArgumentError(f"simulated_user takes the user's goal as text, not {goal!r:.60}.")
    if not isinstance(model, Model | str):
        raise ArgumentError(f"model= takes a pydantic-ai model or a name like 'openai:gpt-4o-mini', not {model!r:.60}.")
    who = f"Who you are: {persona}\n\n" if persona else ""
    return SimulatedUser(_INSTRUCTIONS.format(end=_END, persona=who, goal=goal), model)


class _Conversation:
    """The validated arguments of `converse`, and the messages so far."""

    def __init__(self, agent: Speaker, user: Speaker | Iterable[str], max_turns: int) -> None:
        if not callable(agent):
            raise ArgumentError(f"The agent is a function of the messages so far, not {agent!r:.60}.")
        if type(max_turns) is not int or max_turns < 1:
            raise ArgumentError(f"max_turns= takes a whole number of 1 or more, not {max_turns!r:.60}.")
        self.user = user if callable(user) else _scripted(user)
        self.messages: Messages = []

    def copy(self) -> Messages:
        """Return messages that a speaker may change, as a tool loop does."""
        return [dict(message) for message in self.messages]

    def add(self, speaker: str, text: Any) -> None:
        if inspect.iscoroutine(text):
            text.close()
            raise TypeError(f"The {speaker} is async. Use `await ev.converse_async(...)` in an async target.")
        if not isinstance(text, str):
            raise TypeError(f"The {speaker} returned {text!r:.60}. Return the text of its message.")
        self.messages.append({"role": "user" if speaker == "user" else "assistant", "content": str(text)})


def _scripted(texts: Any) -> Speaker:
    script = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str | dict) else []
    if not script or not all(isinstance(text, str) for text in script):
        raise ArgumentError(f"The user is a function, simulated_user(...) or a list of texts, not {texts!r:.60}.")
    return lambda messages: next(iter(script[len(messages) // 2 :]), None)


def converse(agent: Speaker, user: Speaker | Iterable[str], max_turns: int = 6) -> Messages:
    """Hold a conversation, and return its messages, each with a `role` and `content`.

    The user speaks first, under `role("user")`, so its requests are not part of the arm's cost or time.

    Args:
        agent: A function of the messages so far, which returns its reply as text.
        user: The same, which ends the conversation by returning None; or a list of texts, to say in order.
        max_turns: The most turns to hold. A turn is one message from each.

    Example:
        >>> ev.converse(lambda messages: messages[-1]["content"].upper(), ["hello"])
        [{'role': 'user', 'content': 'hello'}, {'role': 'assistant', 'content': 'HELLO'}]
    """
    chat = _Conversation(agent, user, max_turns)
    for turn in range(1, max_turns + 1):
        with in_turn(turn):
            with role("user"):
                text = chat.user(chat.copy())
            if text is None:
                break
            chat.add("user", text)
            chat.add("agent", agent(chat.copy()))
        if isinstance(text, _LastWords):
            break
    return chat.messages


async def converse_async(agent: Speaker, user: Speaker | Iterable[str], max_turns: int = 6) -> Messages:
    """`converse` for async code. The agent and the user may each be sync or async.

    Example:
        `return await ev.converse_async(support, ev.simulated_user(goal, model="openai:gpt-4o-mini"))`
    """
    chat = _Conversation(agent, user, max_turns)
    for turn in range(1, max_turns + 1):
        with in_turn(turn):
            with role("user"):
                text = await _speak(chat.user, chat.copy())
            if text is None:
                break
            chat.add("user", text)
            chat.add("agent", await _speak(agent, chat.copy()))
        if isinstance(text, _LastWords):
            break
    return chat.messages


async def _speak(speaker: Speaker, messages: Messages) -> Any:
    if isinstance(speaker, SimulatedUser):
        return await speaker.reply_async(messages)
    # Sync code would block every other call on the loop.
    text = speaker(messages) if is_async(speaker) else await asyncio.to_thread(speaker, messages)
    return await text if inspect.isawaitable(text) else text
