"""Python values as tagged JSON, and back. Reading never imports a module or runs a constructor.

A value that JSON cannot represent is `{"$": tag, "v": payload}`, with `"type"` for instances of a class.
"""

import dataclasses
import datetime as dt
import json
import re
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pydantic import AnyUrl, BaseModel, RootModel, SecretBytes, SecretStr

from oryxnb._core.stored_classes import Classes, Fields, remember

_JSON = frozenset({str, int, float, bool, type(None)})
_ALWAYS_JSON = _JSON - {int}
# Python refuses to write or read a longer number as text.
_MAX_DIGITS = 4300
_TOO_LONG = 10**_MAX_DIGITS
_MAX_ARRAY_BYTES = 2**30
_DTYPE = re.compile(r"T|[<>|][biufcmMOSU]\d*(\[\w+\])?")


class Unstorable(ValueError):
    """A value contains something that cannot be stored. `path` locates that part within the value."""

    def __init__(self, description: str) -> None:
        super().__init__(description)
        self.path = ""


class DecodeError(ValueError):
    """The data was not produced by `encode`."""


def _parse_fraction(text: str) -> Fraction:
    # Fraction also reads "1e999999999", and takes minutes over it.
    return Fraction(*map(int, text.split("/")))


def _encode_datetime(value: dt.datetime) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


def _convert_zone(value: dt.datetime, zone: str | None) -> dt.datetime:
    return value.astimezone(ZoneInfo(zone)) if zone else value


def _base64(value: Any) -> str:
    return b64encode(value).decode()


# Subclasses come before their bases.
_LEAVES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": (bytes, _base64, b64decode),
    "bytearray": (bytearray, _base64, lambda v: bytearray(b64decode(v))),
    "na": (type(pd.NA), lambda _: None, lambda _: pd.NA),
    "nat": (type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "timestamp": (pd.Timestamp, _encode_datetime, lambda v: _convert_zone(pd.Timestamp(v[0]), v[1])),
    "datetime": (dt.datetime, _encode_datetime, lambda v: _convert_zone(dt.datetime.fromisoformat(v[0]), v[1])),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, _parse_fraction),
    "complex": (complex, str, complex),
    "uuid": (UUID, str, UUID),
    "path": (PurePath, str, Path),
    "url": (AnyUrl, str, AnyUrl),
    "secret": (SecretStr, lambda _: None, lambda _: SecretStr("")),
    "secret bytes": (SecretBytes, lambda _: None, lambda _: SecretBytes(b"")),
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_MAPPINGS: dict[str, Callable[[dict[Any, Any]], Any]] = {
    "dict": dict,
    "Counter": Counter,
    "OrderedDict": OrderedDict,
}


def encode(value: Any) -> Any:
    """Return the JSON form of `value`.

    Raises:
        Unstorable: If part of the value has no JSON form. The error names that field.
    """
    try:
        return _encode_at("", value)
    except RecursionError:
        raise Unstorable("a value that contains itself, or is nested too deeply") from None


def _encode_at(step: str, value: Any) -> Any:
    """Encode a nested value, and prefix `step` to the path of any `Unstorable` error."""
    try:
        return _encode(value)
    except Unstorable as error:
        error.path = step + error.path
        raise
    except RecursionError:
        raise
    except Exception as error:  # The value's own methods run here, and may raise anything.
        failure = Unstorable(f"a {type(value).__qualname__} that cannot be stored ({type(error).__name__})")
        failure.path = step
        raise failure from error


def _encode_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _encode_at(f".{name}", item) for name, item in fields.items()}


def _encode_instance(tag: str, value: Any, payload: Any, **extra: Any) -> dict[str, Any]:
    return {"$": tag, "type": remember(type(value)), "v": payload, **extra}


def _encode(value: Any) -> Any:
    kind = type(value)
    if kind in _ALWAYS_JSON:
        return value
    if kind is int:
        if abs(value) >= _TOO_LONG:
            raise Unstorable(f"a number of over {_MAX_DIGITS:,} digits")
        return value
    if isinstance(value, list):
        return [v if type(v) in _ALWAYS_JSON else _encode_at(f"[{i}]", v) for i, v in enumerate(value)]
    if isinstance(value, Mapping):
        if kind in (dict, defaultdict) and "$" not in value and all(type(key) is str for key in value):
            return {k: v if type(v) in _ALWAYS_JSON else _encode_at(f"[{k!r}]", v) for k, v in value.items()}
        pairs = [[_encode(k), _encode_at(f"[{k!r}]", v)] for k, v in value.items()]
        return {"$": kind.__name__ if kind in (Counter, OrderedDict) else "dict", "v": pairs}
    if isinstance(value, Enum):
        return _encode_instance("enum", value, _encode(value.value))
    if isinstance(value, BaseModel):
        fields = {name: item for name, item in vars(value).items() if name in kind.model_fields}
        return _encode_instance(
            "root" if isinstance(value, RootModel) else "model",
            value,
            _encode_fields(fields | (value.model_extra or {})),
            set=sorted(value.model_fields_set),
            private=_encode_fields(value.__pydantic_private__ or {}),
        )
    if dataclasses.is_dataclass(kind):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if hasattr(value, f.name)}
        extra_attributes = {k: v for k, v in getattr(value, "__dict__", {}).items() if k not in fields}
        return _encode_instance("dataclass", value, _encode_fields(fields), private=_encode_fields(extra_attributes))
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return _encode_instance("namedtuple", value, _encode_fields(dict(zip(kind._fields, value, strict=True))))
    if isinstance(value, np.ndarray | np.generic):
        return _encode_numpy(value)
    return _encode_other(value)


def _encode_numpy(value: Any) -> Any:
    dtype = value.dtype
    if dtype.kind == "V":
        raise Unstorable("a structured numpy value")
    if not _DTYPE.fullmatch(name := "T" if dtype.kind == "T" else dtype.str) or dtype.char in "gG":
        raise Unstorable(f"a numpy value of type {dtype}")
    if hasattr(dtype, "na_object"):
        raise Unstorable("a numpy array of texts that allows missing ones")
    if value.nbytes > _MAX_ARRAY_BYTES:
        raise Unstorable(f"a numpy array of over {_MAX_ARRAY_BYTES >> 30} GB")
    flat = np.asarray(value).ravel()
    items = (flat.astype("int64") if dtype.kind in "mM" else flat).tolist()
    shape = list(value.shape) if isinstance(value, np.ndarray) else None
    encoded = {"$": "numpy", "v": _encode(items), "dtype": name, "shape": shape}
    if isinstance(value, np.ma.MaskedArray):
        encoded["mask"] = np.ma.getmaskarray(value).ravel().tolist()
    return encoded


def _encode_other(value: Any) -> Any:
    for tag, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return {"$": tag, "v": _encode(list(value))}  # type: ignore[call-overload]
    for tag, (leaf, write, read) in _LEAVES.items():
        if isinstance(value, leaf):
            read(written := write(value))  # A stored value that is unreadable would fail every later run.
            return {"$": tag, "v": written}
    if isinstance(value, str):
        return str.__str__(value)
    for number in (int, float):
        if isinstance(value, number):
            return _encode(number(value))
    raise Unstorable(f"a {type(value).__qualname__}")


def decode(data: Any, classes: Classes | None = None) -> Any:
    """Return the value that `data` encodes. Without `classes`, instances are returned as plain data.

    Raises:
        DecodeError: If `data` is damaged, or was not produced by `encode`.
    """
    try:
        return _decode(data, classes)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, OSError) as error:
        raise DecodeError(f"A stored value cannot be read ({type(error).__name__}: {str(error)[:100]}).") from error


def _decode(data: Any, classes: Classes | None) -> Any:
    kind = type(data)
    if kind is list:
        return [item if type(item) in _JSON else _decode(item, classes) for item in data]
    if kind is not dict:
        return data
    tag = data.get("$")
    if tag is None:
        return _decode_fields(data, classes)
    if "type" in data:
        return _decode_instance(tag, data, classes)
    if tag in _LEAVES:
        return _LEAVES[tag][2](data["v"])
    if tag in _MAPPINGS:
        return _MAPPINGS[tag]({_hashable(_decode(k, classes)): _decode(v, classes) for k, v in data["v"]})
    items = _decode(data["v"], classes)
    if tag == "numpy":
        return _decode_numpy(items, data)
    return _COLLECTIONS[tag](map(_hashable, items) if "set" in tag else items)


def _decode_numpy(items: list[Any], data: dict[str, Any]) -> Any:
    if not _DTYPE.fullmatch(data["dtype"]) or np.dtype(data["dtype"]).itemsize * len(items) > _MAX_ARRAY_BYTES:
        raise ValueError(f"no array is stored as {data['dtype']!r}")
    dtype = np.dtype(data["dtype"])
    # `array` would treat a list among objects as another dimension, and `fromiter` cannot size strings.
    array = np.array(items, dtype) if dtype.kind in "SUT" else np.fromiter(items, dtype, count=len(items))
    if "mask" in data:
        array = np.ma.masked_array(array, mask=data["mask"])
    return array[0] if data["shape"] is None else array.reshape(data["shape"])


def _hashable(key: Any) -> Any:
    # A frozen model in a key is decoded as a dict, which is unhashable, when its class is not resolved.
    try:
        hash(key)
    except TypeError:
        return repr(key)
    return key


def _decode_fields(fields: dict[str, Any], classes: Classes | None) -> dict[str, Any]:
    return {name: item if type(item) in _JSON else _decode(item, classes) for name, item in fields.items()}


def _decode_instance(tag: str, data: dict[str, Any], classes: Classes | None) -> Any:
    cls: Any = classes.find(tag, data["type"]) if classes else None
    if tag == "enum":
        value = _decode(data["v"], classes)
        return next((m for m in cls.__members__.values() if m.value == value), value) if cls else value
    fields = _decode_fields(data["v"], classes)
    if cls is None:
        if tag == "root":
            return fields["root"]
        return Fields(fields) if classes else fields
    if tag == "namedtuple":
        return tuple.__new__(cls, fields.values())
    # Validators and __post_init__ already ran when the target built the value; they must not run twice.
    instance, private = object.__new__(cls), _decode_fields(data["private"], classes)
    if tag == "dataclass":
        state = fields | private
    else:
        extra = {name: fields.pop(name) for name in list(fields) if name not in cls.model_fields}
        state = {"__dict__": fields, "__pydantic_fields_set__": set(data["set"])}
        state["__pydantic_extra__"] = extra if cls.model_config.get("extra") == "allow" else None
        state["__pydantic_private__"] = private if cls.__private_attributes__ else None
    for name, item in state.items():
        object.__setattr__(instance, name, item)
    return instance


def dumps(value: Any) -> bytes:
    """Encode `value` as JSON bytes."""
    return json.dumps(encode(value), separators=(",", ":")).encode()


def loads(data: bytes | str) -> Any:
    """Decode the output of `dumps`, with instances as plain data."""
    return decode(json.loads(data))
