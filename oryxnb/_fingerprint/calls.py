"""The part of a walk that reads functions: their syntax, and the names that they use."""

import functools
import inspect
import os
import sys
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from oryxnb._core.digest import mix
from oryxnb._fingerprint import annotated, attribute_paths, libraries, modules, source
from oryxnb._fingerprint.attribute_paths import MISSING, Spot
from oryxnb._fingerprint.files.caches import UserCache
from oryxnb._fingerprint.name_usage import Mention, Path, usage_of
from oryxnb._fingerprint.scope import Bound, Scope, usage_from_bytecode
from oryxnb._fingerprint.state import places_of

if TYPE_CHECKING:
    from oryxnb._fingerprint.walk import Walk

_BY_NAME = frozenset({"globals", "import_module", "__import__", "__subclasses__"})


def _name(function: FunctionType) -> str:
    return source.as_written(function.__code__.co_qualname.rpartition("<locals>.")[2])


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
        if overloads := getattr(function, "registry", None):
            return self._walk.value(dict(overloads), label)
        if (wrapped := getattr(function, "__dict__", {}).get("__wrapped__")) is not None:
            # The decorator's own module may call a model. IPython's is around the built-in `open` of every notebook.
            origin = getattr(function, "__globals__", {}).get("__name__", type(function).__module__)
            if not (wrapped is open and libraries.package(origin) == "IPython"):
                self._walk.note_origin(origin)
            self._walk.note_memoised(function, label)
            return (self._walk.subject if anonymous else self._walk.value)(wrapped, label, bound)
        held = [attribute_paths.outer_name(function, name).value for name in function.__code__.co_freevars]
        own = [
            v
            for v in held
            if isinstance(v, str | int | float)
            or (isinstance(v, FunctionType) and not libraries.is_library(v.__module__))
        ]
        return mix(self._walk.library(function), [self._walk.value(value, label) for value in own])

    def modules(self, names: list[str], within: str | None) -> str:
        """Imported modules: a library by name, and the project's own by its whole file."""
        walk, digests = self._walk, []
        for name, module in modules.reached(names, within, set()):
            if module is None:
                walk.note_library(name)
            elif not walk.ignored(name):
                digests.append(walk.note(name, mix(walk.version.module_text(module, name))))
                if module.spells_key:
                    walk.left_out[f"a key in {name}"] = None
                if modules.has_state(name):
                    walk.note_unread(name, f"the state of the module {name}")
                for key, value in tuple(getattr(sys.modules.get(name), "__dict__", {}).items()):
                    if isinstance(value, functools._lru_cache_wrapper):
                        walk.note_memoised(value, f"{name}.{key}")
        return mix(digests)

    def survey(self, method: MethodType) -> None:
        """Learn what a method counts in and reads, of an object that is digested whole."""
        function = inspect.unwrap(method.__func__)
        if isinstance(function, FunctionType) and (node := source.syntax_of(function.__code__)):
            scope = Scope(function, usage_of(node), {0: Spot("self", method.__self__)})
            # It may never be called, so a plain assignment in it makes nothing state.
            self._learn(scope, [use for use in scope.usage.uses if use.how != "assign" or use.path.steps[1:]])
            self._note_caches(scope)

    def _learn(self, scope: Scope, uses: list[Mention]) -> None:
        found = self._walk.state.found
        for use in uses:
            if use.how == "assign" and use.path.root in scope.usage.looped and not use.path.steps:
                continue  # A comprehension's variable is its own, whatever else has that name.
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
        for path, memo in scope.usage.memos.items():
            spots, rest = scope.follow(path)
            if spots and not rest:
                # None itself is no place: it is the same object wherever it stands.
                found.memos.update(places_of(spots[-1])[: None if memo.container else 1])
                # A cache is state as a whole, even where its key is an arm's argument and so names one entry.
                if memo.container and memo.guarded and isinstance(spots[-1].value, attribute_paths.DICTS):
                    found.updated.add((id(spots[-1].value), attribute_paths.WHOLE))

    def _note_caches(self, scope: Scope) -> None:
        """Tell the walk of what this function fills lazily."""
        walk, code = self._walk, scope.function.__code__
        for path, memo in scope.usage.memos.items():
            spots, rest = scope.follow(path)
            is_filled = any(use.path == path and use.how == "assign" for use in scope.usage.uses)
            if spots and not rest and (is_filled or walk.state.leaves_out(spots[-1])):
                label, content = spots[-1].label, spots[-1].value
                is_empty = (
                    content is None
                    or content is MISSING
                    or (type(content) in attribute_paths.CONTAINERS and not content)
                )
                walk.note_unread(label, f"{label} (a cache that cannot be emptied)")
                walk.caches += (
                    [] if walk.ignored(label) else [UserCache(label, code, lines=memo.lines, is_empty=is_empty)]
                )
        owner, name = scope.known[scope.receiver].value if scope.receiver else None, scope.function.__name__
        cached = isinstance(inspect.getattr_static(type(owner), name, None), functools.cached_property)
        if cached and not walk.ignored(f"self.{name}"):
            walk.caches.append(UserCache(name, code, functools.partial(vars(owner).pop, name, None)))

    def _function(self, function: FunctionType, bound: Bound, anonymous: bool) -> str:
        walk, node = self._walk, source.syntax_of(function.__code__)
        usage = usage_of(node) if node else usage_from_bytecode(function)
        name = _name(function)
        text = walk.version.function_text(function, name)
        scope = Scope(function, usage, bound, walk.version)
        if node and source.spells_key(node):
            walk.left_out[f"a key in {name}"] = None
        # What a constructor does to its own instance is setting up, not counting.
        sets_up = scope.names[:1] if function.__name__ in ("__init__", "__post_init__") else ()
        self._learn(scope, [use for use in scope.usage.uses if use.path.root not in sets_up])
        self._note_caches(scope)
        self._note_variables(scope, name)
        walk.mentions.update(said for code in source.nested(function.__code__) for said in code.co_names)
        walk.literals += [text for code in source.nested(function.__code__) for text in code.co_consts]
        parts: list[Any] = [
            walk.note(name, mix(text)),
            self.modules(scope.usage.imports, function.__globals__.get("__package__")),
        ]
        parts += [(key, walk.named(spot)) for key, spot in scope.defaults.items() if key not in scope.known]
        if not anonymous:  # It may be a tool, whose name and types the model sees.
            annotations = annotated.with_classes(function)
            parts += [source.as_written(function.__name__), walk.value(annotations, name)]
        return mix(parts + self._uses(scope, bound, anonymous=anonymous))

    def _uses(self, scope: Scope, bound: Bound, *, anonymous: bool) -> list[Any]:
        """The digests of what a function's mentions lead to."""
        walk, function, parts = self._walk, scope.function, list[Any]()
        wrapped, name = vars(function).get("__wrapped__"), _name(function)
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
            is_ignored = any(walk.ignored(spot.label) for spot in spots) and not walk.only_vouches(spots[-1])
            if is_ignored or any(walk.state.leaves_out(spot) for spot in spots):
                continue
            for spot in spots[:-1]:
                walk.state.watch(spot, content=False)
            last = spots[-1]
            if isinstance(last.value, ModuleType) and not attribute_paths.is_own(last.value):
                names = [key for kind, key in rest if kind == "attribute"]
                with walk.vouching(last.label):
                    walk.note_library(".".join([last.value.__name__, *names[:-1]]), "".join(names[-1:]))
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
        return parts

    def _note_variables(self, scope: Scope, function: str) -> None:
        names = list(scope.usage.variables)
        for use in scope.usage.uses:
            spots, rest = scope.follow(use.path)
            said = [use.path.root, *(key for kind, key in use.path.steps if kind == "attribute")]
            if spots and spots[-1].value is os.environ and rest and rest[0][0] == "item":
                names.append(rest[0][1])
            is_whole = "environ" in said and all(kind == "attribute" for kind, _ in use.path.steps)
            names += [None] * (is_whole and not self._walk.ignored(use.path.root))
            names += [None] * ("expandvars" in said)
            if said[-1] in _BY_NAME and not self._walk.ignored(said[-1]):
                self._walk.paid = True  # What it finds may be an agent.
                self._walk.note_unread(said[-1], f"what {function} finds with {said[-1]}()", foreign=True)
        for name in names:
            if isinstance(name, Path):
                spots, rest = scope.follow(name)
                name = spots[-1].value if spots and not rest else None
            if not isinstance(name, str):
                self._walk.note_unread("environ", f"the environment, of which {function} names no variable")
            elif self._walk.ignored(name):
                continue
            elif self._walk.version.holds_secret(name):
                self._walk.left_out[f"${name}"] = None
            else:
                self._walk.variables[name] = None
