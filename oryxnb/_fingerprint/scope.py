"""Resolves the names that one function uses."""

import dis
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any

from oryxnb._fingerprint import attribute_paths, source
from oryxnb._fingerprint.attribute_paths import CONTAINERS, WHOLE, Address, ValueRef
from oryxnb._fingerprint.hash_version import CURRENT, HashVersion
from oryxnb._fingerprint.name_usage import Memo, Mention, NameUsage, Path

# What is known of a call's arguments, by position or by keyword.
BoundArgs = Mapping[int | str, ValueRef]


def usage_from_bytecode(function: FunctionType) -> NameUsage:
    """Read name usage without source code. Every outer name counts as read whole, unless it is assigned."""
    steps = [step for code in source.nested(function.__code__) for step in dis.get_instructions(code)]
    mentions = [
        Mention(path=Path(s.argval), how="assign" if "STORE" in s.opname else "read")
        for s in steps
        if "GLOBAL" in s.opname
    ]
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return NameUsage(
        mentions=[*mentions, *(Mention(path=Path(name)) for name in (*function.__code__.co_freevars, *names))],
        memos={mention.path: Memo() for mention in mentions if mention.how == "assign"},
        imports=[step.argval for step in steps if step.opname == "IMPORT_NAME"],
        comprehension_names={
            step.argval for step in dis.get_instructions(function.__code__) if "GLOBAL" in step.opname
        },
    )


class Scope:
    """Resolves the paths of one function, given what is known of its arguments."""

    def __init__(
        self, function: FunctionType, usage: NameUsage, bound: BoundArgs, version: HashVersion = CURRENT
    ) -> None:
        code = function.__code__
        self.function, self.usage = function, usage
        self.names = names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = dict(zip(reversed(names[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
        self.defaults = {name: ValueRef(f"default of {name}", defaults[name]) for name in names if name in defaults}
        passed = {
            names[k] if isinstance(k, int) else k: ref
            for k, ref in bound.items()
            if k in (*names, *range(code.co_argcount))
        }
        self.arguments = {name: ref for name, ref in passed.items() if name not in usage.rebound}
        # The name of the `self` parameter, if the function is called as a method.
        self.receiver = names[0] if names and 0 in bound and bound[0].label == "self" else None
        if self.receiver:
            self.arguments[self.receiver] = bound[0]
        outer = {name for inner in source.nested(code) for name in inner.co_names}
        local_names = {*code.co_varnames, *code.co_cellvars}
        # From 3.12, Python also lists an outer name as a local if a comprehension uses it for its variable.
        shadowed = outer & local_names & usage.comprehension_names
        followed = (outer - local_names) | {*code.co_freevars} | version.followed_names(function, shadowed)
        self._outer = {written: name for name in followed for written in (name, source.as_written(name))}

    def follow(self, path: Path) -> tuple[list[ValueRef], tuple[Any, ...]]:
        """Return the values along a path as far as it can be followed, and the remaining steps."""
        if path.root in self.names:
            first = self.arguments.get(path.root)
        elif path.root in self._outer:
            first = attribute_paths.resolve_outer_name(self.function, self._outer[path.root])
        else:
            first = None
        if first is None:
            return [], ()
        refs = [first]
        for index, (kind, key) in enumerate(path.steps):
            if kind == "attribute":
                ref = attribute_paths.attribute(refs[-1], key)
            else:
                argument = self.argument(key) if isinstance(key, Path) else None
                ref = attribute_paths.item(refs[-1], argument.value if argument else key)
            if ref is None:
                return refs, path.steps[index:]
            refs.append(ref)
        return refs, ()

    def argument(self, path: Path) -> ValueRef | None:
        """Return the value of a path, if the path starts at a known argument."""
        refs, rest = self.follow(path) if path.root in self.arguments else ([], ())
        return refs[-1] if refs and not rest and not isinstance(refs[-1].value, MethodType) else None

    def changed_address(self, path: Path) -> Address | None:
        """Return the address that is changed by assigning to a path, or by calling a mutator on it."""
        refs, rest = self.follow(path)
        if rest:
            return (id(refs[-1].value), WHOLE) if isinstance(refs[-1].value, CONTAINERS) else None
        return refs[-1].address if refs and (path.steps or path.root not in self.names) else None
