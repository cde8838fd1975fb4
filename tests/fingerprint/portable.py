"""Code whose digests are the same on every Python. `pinned.json` has them, so editing this changes that."""

# ruff: noqa: C416

import asyncio
import dataclasses
import datetime as dt
import enum
import functools
import re
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Optional,
    Protocol,
    TypedDict,
    TypeVar,
    Union,
)

from pydantic import BaseModel, Field, field_validator
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.test import TestModel
from pydantic_evals.evaluators import Evaluator, LLMJudge

from oryxnb import checks

if TYPE_CHECKING:
    from unloaded import Client

T = TypeVar("T")
rule, RULES = "Be brief.", ["a", "b"]


def shadowed(n):
    return rule + "".join([rule for rule in RULES])


def not_shadowed(n):
    rule = "own"
    return rule + "".join([rule for rule in RULES]) + str({n: [n for n in RULES] for n in RULES})


async def statements(n, *rest, width=3, **more):
    """Docstrings
    are indented."""
    try:
        async with asyncio.timeout(1):
            found = f"{n!r:>{width}} {{}} " f"{rule=}"  # fmt: skip
    except* ValueError as errors:
        print(errors)
    match found:
        case [first, *_] if size := len(first):
            return size
    return sorted((word for word in RULES), key=lambda word: -len(word))[1:]


def typed(text: str, client: "Client", some: list["Reply"], limit: Optional[int] = None) -> int | str:  # noqa: UP045
    return text


class Tone(enum.Enum):
    WARM = "warm"

    def said(self) -> str:
        return self.value


class Level(enum.IntFlag):
    LOW = enum.auto()


class Queue(enum.StrEnum):
    BILLING = enum.auto()


@dataclasses.dataclass(frozen=True, order=True)
class Config:
    model: str
    tone: Tone | None = None
    stop: list[str] = dataclasses.field(default_factory=list)
    made: ClassVar[int] = 0
    client: "Client" = None


@dataclasses.dataclass(slots=True)
class Slotted:
    """Has no dict."""

    size: Union[int, float] = 1  # noqa: UP007


class Reply(BaseModel):
    text: Annotated[str, Field(max_length=9)] = Field(description="The answer")
    kind: Literal["a", "b"] | None = None
    parts: dict[str, Any] = {}

    @field_validator("text")
    @classmethod
    def tidy(cls, text: str) -> str:
        return text.strip()


class Page(BaseModel, Generic[T]):
    items: Sequence[T]


class Box(Generic[T]):
    item: T
    read: Callable[[T], str]


class Row(TypedDict, total=False):
    name: str
    reply: Reply


class Point(NamedTuple):
    x: int
    y: float = 0.5


class Speaks(Protocol):
    def say(self, text: str) -> str: ...


class Base(ABC):
    limit: int = 3

    @abstractmethod
    def ask(self) -> str: ...


class Bot(Base):
    def __init__(self, name: str):
        super().__init__()
        self.name = name

    def ask(self) -> str:
        return self.name + self.signature

    @functools.cached_property
    def signature(self) -> str:
        return rule

    @staticmethod
    def version() -> int:
        return 1


class Refused(ValueError):
    code: int = 1


@dataclasses.dataclass
class Short(Evaluator):
    most: int = 100

    def evaluate(self, ctx) -> bool:
        return len(ctx.output) <= self.most


def look_up(ctx: RunContext[Config], order: str) -> list[Reply]:
    """Find an order."""
    return []


@functools.lru_cache(maxsize=2)
def cached(n: int) -> int:
    return n


VALUES = {
    "shadowed": shadowed,
    "not shadowed": not_shadowed,
    "statements": statements,
    "typed": typed,
    "enum": Tone.WARM,
    "flag": Level.LOW,
    "text enum": Queue.BILLING,
    "dataclass": Config("small"),
    "slots": Slotted(),
    "model": Reply(text="a"),
    "generic model": Page[Reply],
    "generic": Box[int],
    "typed dict": Row,
    "named tuple": Point(1),
    "untyped named tuple": namedtuple("Pair", "a b")(1, 2),
    "protocol": Speaks,
    "instance": Bot("bot"),
    "method": Bot("bot").ask,
    "exception": Refused,
    "evaluator": Short(),
    "judge": LLMJudge("It is polite.", model=TestModel()),
    "agent": Agent(TestModel(), tools=[look_up], output_type=Reply | Point, end_strategy="exhaustive"),
    "check": checks.schema(list[Reply]),
    "cached": cached,
    "partial": functools.partial(typed, limit=3),
    "containers": [Counter("ab"), OrderedDict(a=1), defaultdict(list), deque([1]), {1, 2}, range(3), b"a"],
    "scalars": [dt.date(2026, 1, 31), dt.UTC, Decimal("1.5"), re.compile("a"), PurePosixPath("a/b"), Path("a")],
    "library names": [Path, re.sub, dt.datetime, asyncio.sleep, functools.reduce, len, str.upper, Counter],
}
