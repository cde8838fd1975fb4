"""Identifies library code by name, and library objects by the parts that can change an answer."""

import dataclasses
import datetime as dt
import functools
import io
import itertools
import operator
import os
import random
import re
import string
import sys
import sysconfig
import typing
from collections import ChainMap, UserDict, UserList
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from decimal import Decimal
from fractions import Fraction
from importlib import metadata
from pathlib import Path
from types import BuiltinMethodType, FunctionType
from typing import Any, TypeGuard
from uuid import UUID

import jinja2
import numpy as np
import pandas as pd
from pydantic import AnyUrl, BaseModel, SecretStr, TypeAdapter
from pydantic.fields import FieldInfo

from oryxnb._core import redaction
from oryxnb._fingerprint import source

_STDLIB = tuple({sysconfig.get_path("stdlib") + os.sep, sysconfig.get_path("platstdlib") + os.sep})
_ORYXNB_FOLDER = str(Path(__file__).parents[1]) + os.sep

# Libraries that hold no outside state, and whose use of the network the gateway can see. Code that reaches any other
# is not fully read. This is an allow-list, so an unknown library is not safe.
_SAFE = frozenset(
    """builtins future abc array ast asyncio base64 binascii bisect blake2 calendar cmath codecs collections colorsys
    concurrent contextlib contextvars copy csv dataclasses datetime decimal difflib enum fnmatch fractions functools
    genericpath glob graphlib gzip hashlib heapq hmac html inspect io ipaddress itertools json keyword logging math md5
    mimetypes nt ntpath numbers operator os pathlib posix posixpath pprint random re secrets sha1 sha2 sha256 sha512
    shlex sre stat statistics string struct sys tempfile textwrap thread threading time tokenize tomllib traceback
    types typing unicodedata urllib.parse uuid warnings weakref xml zlib zoneinfo
    oryxnb pydantic pydantic_core annotated_types typing_extensions numpy pandas jinja2 markupsafe
    pydantic_evals pydantic_ai openai anthropic""".split()  # noqa: SIM905
)
# The parts of those libraries that read files without an audit event, or run code in another process.
_UNSAFE_PARTS = re.compile(
    r"pandas\..*(read_(?!csv|json|table|excel|fwf)\w+|HDFStore)|pydantic_ai\.mcp\..*|.*ProcessPool.*|(os|posix)\.access"
)
# Client libraries. Code that reaches one may call a model, or start something that does.
_PAID = frozenset(
    """openai anthropic cohere mistralai groq google vertexai boto3 botocore litellm ollama together replicate
    instructor dspy huggingface_hub pydantic_ai httpx httpx2 requests aiohttp urllib3 urllib.request http.client
    grpc websockets socket subprocess pydantic_evals.evaluators.llm_as_a_judge""".split()  # noqa: SIM905
)
_PAID_CALLS = frozenset({"system", "popen", "create_subprocess_exec", "create_subprocess_shell", "open_connection"})
# Objects of these packages coordinate or report, and hold nothing that shapes an output.
_INERT = frozenset(
    """logging threading thread asyncio io concurrent multiprocessing tqdm rich ipywidgets ipykernel IPython
    opentelemetry logfire contextvars anyio weakref tenacity contextlib abc os""".split()  # noqa: SIM905
)
# The objects of those packages that are also known to hold no data.
_HOLDS_NOTHING = re.compile(
    r"logging\..*|.*(lock|semaphore|event|barrier|poolexecutor|contextvar|contextmanager)|os\._environ", re.I
)
_SHARED_GENERATOR = vars(random)["_inst"]  # What `from random import choice` is bound to.
_COMPARED_AS_TEXT = (
    dt.date,
    dt.time,
    dt.timedelta,
    dt.tzinfo,
    Decimal,
    Fraction,
    UUID,
    complex,
    range,
    slice,
    AnyUrl,
    np.dtype,
)


def is_library_file(filename: str) -> bool:
    installed = f"{os.sep}site-packages{os.sep}" in filename or f"{os.sep}dist-packages{os.sep}" in filename
    return installed or filename.startswith((*_STDLIB, _ORYXNB_FOLDER, "<frozen"))


def is_user_function(value: Any) -> TypeGuard[FunctionType]:
    return isinstance(value, FunctionType) and not is_library_file(value.__code__.co_filename)


def is_library(module: str | None) -> bool:
    """Whether a module, by name, is anything but the user's own code."""
    if module in ("__main__", "__mp_main__", None):
        return False
    namespace = getattr(sys.modules.get(module or ""), "__dict__", None)
    if namespace is None:
        return module.partition(".")[0] in sys.stdlib_module_names or "." in module
    location = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
    return is_library_file(location) if location else namespace.get("__spec__") is not None


def package(module: str | None) -> str:
    """Return a library's top-level name. Its inner modules and its C implementation vary between versions."""
    return (module or "builtins").partition(".")[0].lstrip("_")


def public_name(value: Any) -> str:
    return f"{package(getattr(value, '__module__', None))}.{getattr(value, '__name__', type(value).__name__)}"


def starts_process_or_connection(module: str | None, name: str) -> bool:
    """Whether this is one of the standard library's functions that start a program or a connection."""
    starts = name in _PAID_CALLS or name.startswith(("exec", "spawn", "posix_spawn", "fork"))
    return starts and package(module) in ("os", "posix", "nt", "asyncio")


def is_safe(module: str | None, name: str = "") -> bool:
    """Whether a library's module, or its member of this name, is on the allow-list."""
    listed = package(module) in _SAFE or ".".join(f"{module}.{name}".split(".")[:2]) in _SAFE
    return listed and not starts_process_or_connection(module, name) and not _UNSAFE_PARTS.fullmatch(f"{module}.{name}")


def hides_content(value: Any) -> bool:
    """Whether an object with no `parts` to read may still hold something that affects an output."""
    if isinstance(value, io.IOBase):
        return not value.closed and value.readable()
    return package(type(value).__module__) in _INERT and not _HOLDS_NOTHING.fullmatch(public_name(type(value)))


def versions(packages: Iterable[str]) -> list[str]:
    """Return the installed versions of these packages, if they are allow-listed and not part of Python or oryxnb."""
    third_party = _SAFE.intersection(packages) - sys.stdlib_module_names - {"oryxnb"}
    return list(filter(None, map(_release, sorted(third_party))))


@functools.cache
def _release(name: str) -> str:
    with suppress(metadata.PackageNotFoundError):
        return f"{name} {metadata.version('pydantic-ai-slim' if name == 'pydantic_ai' else name)}"
    return ""


def is_paid(module: str | None, name: str = "") -> bool:
    """Whether a library's module, or its member of this name, can reach a provider."""
    dotted = f"{module}.{name}."
    is_judge = package(module) == "pydantic_evals" and name in ("LLMJudge", "GEval", "StructuredJudge")
    is_simulated_user = package(module) == "oryxnb" and name == "simulated_user"
    is_client = dotted.startswith(("langchain", "llama_index", *(f"{paid}." for paid in _PAID)))
    return starts_process_or_connection(module, name) or is_judge or is_simulated_user or is_client


def is_default(value: Any, default: Any) -> bool:
    plain = isinstance(default, str | int | float | tuple | list | dict | set | frozenset)
    return value is default or (plain and type(value) is type(default) and value == default)


def non_default_fields(value: Any) -> dict[str, Any]:
    """Return the non-default fields of a library dataclass. A new version may add fields with defaults."""
    values = {}
    for field in dataclasses.fields(value):
        item = getattr(value, field.name, None)
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if field.init and not is_default(item, default):
            values[field.name] = item
    return values


def _field_info_parts(info: FieldInfo) -> dict[str, Any]:
    names = (
        "annotation",
        "default_factory",
        "alias",
        "title",
        "description",
        "examples",
        "json_schema_extra",
        "metadata",
    )
    values = {name: value for name in names if (value := getattr(info, name)) not in (None, [])}
    return values if info.is_required() or info.default_factory else values | {"default": info.default}


def _jinja_parts(state: dict[str, Any]) -> dict[str, Any]:
    """Return a Jinja object's parts. A template has only compiled code, and files are tracked when they are opened."""
    if render := state.get("root_render_func"):
        shapes = [source.shape(function.__code__) for function in (render, *state["blocks"].values())]
        template_globals = state["globals"].maps[:-1] if isinstance(state["globals"], ChainMap) else []
        return {"": shapes, "globals": template_globals, "environment": state["environment"]}
    if "filters" not in state:
        return {name: item for name, item in state.items() if not name.startswith("_")}
    defaults = {part: getattr(jinja2.Environment(), part) for part in ("filters", "globals", "tests")}
    added = {
        part: {k: v for k, v in state[part].items() if default.get(k) is not v} for part, default in defaults.items()
    }
    options = ("loader", "autoescape", "trim_blocks", "lstrip_blocks", "keep_trailing_newline")
    return added | {name: state[name] for name in options}


def parts(value: Any) -> dict[str, Any] | None:
    """Return what distinguishes a library object from others of its type, or None if that is not known."""
    kind, state = type(value), getattr(value, "__dict__", {})
    if (origin := typing.get_origin(value)) is not None:
        is_union = getattr(origin, "__name__", "").startswith("Union")
        return {"of": "union" if is_union else origin, "arguments": list(typing.get_args(value))}
    if isinstance(value, typing.ForwardRef):
        return {"name": value.__forward_arg__}
    if package(kind.__module__) in ("typing", "typing_extensions"):
        return {"name": getattr(value, "__name__", ""), "value": getattr(value, "__value__", None)}
    if isinstance(value, BuiltinMethodType):
        return {"name": value.__name__, "of": value.__self__}
    if isinstance(value, (*_COMPARED_AS_TEXT, type(pd.NA), type(...))):
        return {"": str(value)}
    if isinstance(value, np.ndarray | np.generic):
        return {
            "dtype": value.dtype.str,
            "shape": list(value.shape),
            "": value.tolist() if value.dtype.hasobject else value.tobytes(),
        }
    if isinstance(value, pd.DataFrame):
        return {"index": value.index, "columns": value.columns, "": [cells.tolist() for _, cells in value.items()]}
    if isinstance(value, pd.Series | pd.Index):
        return {"": value.tolist(), "index": getattr(value, "index", None)}
    if isinstance(value, re.Pattern):
        return {"": value.pattern, "flags": value.flags}
    if isinstance(value, string.Template):
        return {"": value.template}
    if isinstance(value, SecretStr):
        redaction.learn(value.get_secret_value(), api_key=False)
        return {}
    if isinstance(value, FieldInfo):
        return _field_info_parts(value)
    if isinstance(value, TypeAdapter):
        return {"": value._type}
    if isinstance(value, operator.itemgetter | operator.attrgetter):
        return {"": value.__reduce__()[1]}
    if isinstance(value, property | functools.cached_property | classmethod | staticmethod):
        return {"": next(getattr(value, name) for name in ("fget", "func", "__func__") if hasattr(value, name))}
    if package(kind.__module__) == "jinja2":
        return _jinja_parts(state)
    if isinstance(value, ContextVar):
        with suppress(LookupError):
            return {"": value.get()}
    if isinstance(value, ChainMap | UserDict | UserList):
        return {"": value.maps if isinstance(value, ChainMap) else value.data}
    if package(kind.__module__) in _INERT or kind in (object, itertools.count) or value is _SHARED_GENERATOR:
        return {}
    if is_paid(kind.__module__) and hasattr(kind, "base_url"):
        redaction.learn(state.get("api_key"))
        return {"base_url": str(value.base_url)}
    if is_paid(kind.__module__) and kind.__name__ in ("Session", "ClientSession", "PoolManager"):
        return {"params": state["params"]} if state.get("params") else {}
    if isinstance(value, BaseModel):
        return {name: item for name, item in value if name in value.model_fields_set}
    return non_default_fields(value) if dataclasses.is_dataclass(kind) else None
