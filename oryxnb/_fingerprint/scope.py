"""What the names in one function lead to."""

import dis
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any

from oryxnb._fingerprint import attribute_paths, source
from oryxnb._fingerprint.attribute_paths import CONTAINERS, WHOLE, Place, Spot
from oryxnb._fingerprint.hash_version import CURRENT, HashVersion
from oryxnb._fingerprint.name_usage import Memo, Mention, NameUsage, Path

# What is known of a call's arguments, by position or by keyword.
Bound = Mapping[int | str, Spot]


def usage_from_bytecode(function: FunctionType) -> NameUsage:
    """With no source, every outer name counts as read whole, unless it is assigned."""
    steps = [step for code in source.nested(function.__code__) for step in dis.get_instructions(code)]
    uses = [
        Mention(path=Path(s.argval), how="assign" if "STORE" in s.opname else "read")
        for s in steps
        if "GLOBAL" in s.opname
    ]
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return NameUsage(
        uses=[*uses, *(Mention(path=Path(name)) for name in (*function.__code__.co_freevars, *names))],
        memos={use.path: Memo() for use in uses if use.how == "assign"},
        imports=[step.argval for step in steps if step.opname == "IMPORT_NAME"],
        looped={step.argval for step in dis.get_instructions(function.__code__) if "GLOBAL" in step.opname},
    )


class Scope:
    """Resolves the paths of one function, given what is known of its arguments."""

    def __init__(self, function: FunctionType, usage: NameUsage, bound: Bound, version: HashVersion = CURRENT) -> None:
        code = function.__code__
        self.function, self.usage = function, usage
        self.names = names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = dict(zip(reversed(names[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
        self.defaults = {name: Spot(f"default of {name}", defaults[name]) for name in names if name in defaults}
        given = {
            names[k] if isinstance(k, int) else k: spot
            for k, spot in bound.items()
            if k in (*names, *range(code.co_argcount))
        }
        self.known = {name: spot for name, spot in given.items() if name not in usage.rebound}
        self.receiver = names[0] if names and 0 in bound and bound[0].label == "self" else None
        self.known |= {self.receiver: bound[0]} if self.receiver else {}
        outer = {name for inner in source.nested(code) for name in inner.co_names}
        listed = {*code.co_varnames, *code.co_cellvars}
        # From 3.12, Python also lists an outer name as a local if a comprehension uses it for its variable.
        shadowed = outer & listed & usage.looped
        followed = (outer - listed) | {*code.co_freevars} | version.followed_names(function, shadowed)
        self._outer = {written: name for name in followed for written in (name, source.as_written(name))}

    def follow(self, path: Path) -> tuple[list[Spot], tuple[Any, ...]]:
        """The spots along a path as far as it can be followed, and the steps that are left."""
        if path.root in self.names:
            first = self.known.get(path.root)
        else:
            first = (
                attribute_paths.outer_name(self.function, self._outer[path.root]) if path.root in self._outer else None
            )
        if first is None:
            return [], ()
        spots = [first]
        for place, (kind, key) in enumerate(path.steps):
            if kind == "attribute":
                spot = attribute_paths.attribute(spots[-1], key)
            else:
                spot = attribute_paths.item(
                    spots[-1],
                    argument.value if isinstance(key, Path) and (argument := self.argument(key)) else key,
                )
            if spot is None:
                return spots, path.steps[place:]
            spots.append(spot)
        return spots, ()

    def argument(self, path: Path) -> Spot | None:
        """What a path holds, if it starts at an argument that is known."""
        spots, rest = self.follow(path) if path.root in self.known else ([], ())
        return spots[-1] if spots and not rest and not isinstance(spots[-1].value, MethodType) else None

    def changed(self, path: Path) -> Place | None:
        """The place that assigning to a path, or calling a mutator on it, changes."""
        spots, rest = self.follow(path)
        if rest:
            return (id(spots[-1].value), WHOLE) if isinstance(spots[-1].value, CONTAINERS) else None
        return spots[-1].place if spots and (path.steps or path.root not in self.names) else None
