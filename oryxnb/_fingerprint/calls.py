"""The part of a walk that reads functions: their syntax, and the names that they use."""

import dis
import functools
import inspect
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from oryxnb._fingerprint import libraries, modules, places, secrets, source, syntax
from oryxnb._fingerprint.digest import mix
from oryxnb._fingerprint.places import CONTAINERS, MISSING, WHOLE, Place, Spot
from oryxnb._fingerprint.state import places_of
from oryxnb._fingerprint.usage import Path, Usage, Use, usage_of

if TYPE_CHECKING:
    from oryxnb._fingerprint.walk import Walk

# What is known of a call's arguments, by position or by keyword.
Bound = Mapping[int | str, Spot]


def _usage_from_bytecode(function: FunctionType) -> Usage:
    """With no source, every outer name counts as read whole, unless it is assigned."""
    steps = [step for code in source.nested(function.__code__) for step in dis.get_instructions(code)]
    uses = [
        Use(path=Path(s.argval), how="assign" if "STORE" in s.opname else "read") for s in steps if "GLOBAL" in s.opname
    ]
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return Usage(
        uses=[*uses, *(Use(path=Path(name)) for name in (*function.__code__.co_freevars, *names))],
        memos={use.path for use in uses if use.how == "assign"},
        imports=[step.argval for step in steps if step.opname == "IMPORT_NAME"],
    )


class _Scope:
    """Resolves the paths of one function, given what is known of its arguments."""

    def __init__(self, function: FunctionType, usage: Usage, bound: Bound) -> None:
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
        self._outer = (outer - {*code.co_varnames, *code.co_cellvars}) | {*code.co_freevars}

    def follow(self, path: Path) -> tuple[list[Spot], tuple[Any, ...]]:
        """The spots along a path as far as it can be followed, and the steps that are left."""
        if path.root in self.names:
            first = self.known.get(path.root)
        else:
            first = places.outer_name(self.function, path.root) if path.root in self._outer else None
        if first is None:
            return [], ()
        spots = [first]
        for place, (kind, key) in enumerate(path.steps):
            if kind == "attribute":
                spot = places.attribute(spots[-1], key)
            else:
                spot = places.item(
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


class Calls:
    """Digests functions, methods and partials for a walk."""

    def __init__(self, walk: "Walk") -> None:
        self._walk = walk

    def digest(self, callee: Any, label: str, bound: Bound, *, anonymous: bool = False) -> str:
        walk = self._walk
        if isinstance(callee, functools.partial):
            given: dict[int | str, Spot] = {i: Spot(f"{label}, argument {i + 1}", v) for i, v in enumerate(callee.args)}
            given |= {name: Spot(f"parameter {name}", value) for name, value in sorted(callee.keywords.items())}
            shifted = {key + len(callee.args) if isinstance(key, int) else key: spot for key, spot in bound.items()}
            inner = walk.subject if anonymous else walk.value
            return mix(
                inner(callee.func, label, given | shifted),
                [(key, walk.named(spot)) for key, spot in given.items()],
            )
        if isinstance(callee, MethodType):
            inner_function = inspect.unwrap(callee.__func__)
            if not (
                isinstance(inner_function, FunctionType)
                and not libraries.is_library_file(inner_function.__code__.co_filename)
            ):
                return mix(callee.__name__, walk.named(Spot(label, callee.__self__)))
            shifted = {key + 1 if isinstance(key, int) else key: spot for key, spot in bound.items()}
            return self.digest(
                callee.__func__, label, {**shifted, 0: Spot("self", callee.__self__)}, anonymous=anonymous
            )
        if not isinstance(callee, FunctionType) or libraries.is_library_file(callee.__code__.co_filename):
            return self._library(callee, label, bound, anonymous)
        key = id(callee), anonymous, tuple((key, id(spot.value)) for key, spot in bound.items())
        return walk.once(key, (callee, bound), lambda: self._function(callee, bound, anonymous))

    def _library(self, function: Any, label: str, bound: Bound, anonymous: bool) -> str:
        """A library's decorator, such as a cache or a retry, is seen through."""
        if (wrapped := getattr(function, "__dict__", {}).get("__wrapped__")) is not None:
            return (self._walk.subject if anonymous else self._walk.value)(wrapped, label, bound)
        held = [places.outer_name(function, name).value for name in function.__code__.co_freevars]
        own = [
            v
            for v in held
            if isinstance(v, str | int | float)
            or (isinstance(v, FunctionType) and not libraries.is_library(v.__module__))
        ]
        return mix(self._walk.library(function), [self._walk.value(value, label) for value in own])

    def modules(self, names: list[str], within: str | None) -> str:
        """Imported modules: a library by name, and the project's own by its whole file."""
        digests = []
        for name, text in modules.reached(names, within, set()):
            self._walk.paid |= text is None and libraries.is_paid(name)
            if text is not None and not self._walk.ignored(name):
                digests.append(self._walk.note(name, mix(text)))
        return mix(digests)

    def survey(self, method: MethodType) -> None:
        """Learn what a method counts in and reads, of an object that is digested whole."""
        function = inspect.unwrap(method.__func__)
        if isinstance(function, FunctionType) and (node := source.syntax_of(function.__code__)):
            scope = _Scope(function, usage_of(node), {0: Spot("self", method.__self__)})
            # It may never be called, so a plain assignment in it makes nothing state.
            self._learn(scope, [use for use in scope.usage.uses if use.how != "assign" or use.path.steps[1:]])

    def _learn(self, scope: _Scope, uses: list[Use]) -> None:
        found = self._walk.state.found
        for use in uses:
            spots, rest = scope.follow(use.path)
            if (
                use.how != "read"
                and (place := scope.changed(use.path))
                and not (spots and isinstance(spots[-1].value, MethodType))
            ):
                found.updated.add(place)
            elif spots:
                into = None
                if (use.feeds is not None and (fed := scope.follow(use.feeds)[0])) or (
                    use.feeds and not use.feeds.root
                ):
                    into = frozenset(places_of(fed[-1]) if use.feeds.root else ())
                passed_on = use.path.root in scope.names and not use.path.steps and not rest
                found.reads += [] if passed_on else [(place, into) for spot in spots[-1:] for place in places_of(spot)]
                found.reads += [(place, into) for spot in spots[:-1] for place in places_of(spot)]
        for path in scope.usage.memos:
            spots, rest = scope.follow(path)
            found.memos.update(places_of(spots[-1]) if spots and not rest else ())

    def _function(self, function: FunctionType, bound: Bound, anonymous: bool) -> str:
        walk, node = self._walk, source.syntax_of(function.__code__)
        scope = _Scope(function, usage_of(node) if node else _usage_from_bytecode(function), bound)
        text = syntax.function_text(node) if node else source.shape(function.__code__)
        name = function.__code__.co_qualname.rpartition("<locals>.")[2]
        if function.__name__ not in ("__init__", "__post_init__"):
            self._learn(scope, scope.usage.uses)
        self._note_variables(scope, name)
        parts: list[Any] = [
            walk.note(name, mix(text)),
            self.modules(scope.usage.imports, function.__globals__.get("__package__")),
        ]
        parts += [(key, walk.named(spot)) for key, spot in scope.defaults.items() if key not in scope.known]
        if not anonymous:  # It may be a tool, whose name and types the model sees.
            annotations = walk.annotations(function.__annotations__, function.__module__)
            parts += [function.__name__, walk.value(annotations, name)]
        wrapped = vars(function).get("__wrapped__")
        for use in dict.fromkeys(scope.usage.uses):
            if use.path.root == "super" and scope.receiver:
                parts.append(walk.named(scope.known[scope.receiver]))
            spots, rest = scope.follow(use.path)
            # Whoever passed an argument has digested it, except `self`, of which only what is used counts.
            if not spots or (
                use.path.root in scope.names
                and use.path.root != scope.receiver
                and not isinstance(spots[-1].value, MethodType)
            ):
                continue
            if any(walk.ignored(spot.label) or walk.state.leaves_out(spot) for spot in spots):
                continue
            for spot in spots[:-1]:
                walk.state.watch(spot, content=False)
            last = spots[-1]
            if isinstance(last.value, ModuleType) and not places.is_own(last.value):
                names = [key for kind, key in rest if kind == "attribute"]
                walk.paid |= libraries.is_paid(".".join([last.value.__name__, *names[:-1]]), "".join(names[-1:]))
                parts.append(libraries.package(last.value.__name__))
            elif last.value is wrapped and wrapped is not None:
                passed = {
                    key: spot for key, spot in bound.items() if key not in function.__code__.co_consts or key == 0
                }
                parts.append(walk.subject(wrapped, name, passed) if anonymous else walk.value(wrapped, name, passed))
            elif last.value is not MISSING or len(spots) > 1:
                known = {key: held for key, path in use.arguments if (held := scope.argument(path))}
                parts.append(
                    walk.named(
                        last,
                        {} if rest else {k: Spot(s.label.replace("self", "it"), s.value) for k, s in known.items()},
                    )
                )
        return mix(parts)

    def _note_variables(self, scope: _Scope, function: str) -> None:
        for name in scope.usage.variables:
            if isinstance(name, Path):
                spots, rest = scope.follow(name)
                name = spots[-1].value if spots and not rest else None
            if not isinstance(name, str):
                gap = f"{function} reads an environment variable whose name it computes. Give its value as version=."
                self._walk.gaps[gap] = None
            elif not secrets.is_secret_variable(name) and not self._walk.ignored(name):
                self._walk.variables[name] = None
