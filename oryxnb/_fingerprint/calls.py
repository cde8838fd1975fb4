"""The part of a walk that reads functions: their syntax, and the names that they use."""

import functools
import inspect
import os
import sys
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from oryxnb._core.digest import mix
from oryxnb._fingerprint import annotated, attribute_paths, libraries, modules, source
from oryxnb._fingerprint.attribute_paths import MISSING, ValueRef
from oryxnb._fingerprint.files.caches import UserCache
from oryxnb._fingerprint.mutable_state import addresses_of
from oryxnb._fingerprint.name_usage import Mention, Path, usage_of
from oryxnb._fingerprint.scope import BoundArgs, Scope, usage_from_bytecode

if TYPE_CHECKING:
    from oryxnb._fingerprint.walk import Walk

_DYNAMIC_LOOKUPS = frozenset({"globals", "import_module", "__import__", "__subclasses__"})


def _function_name(function: FunctionType) -> str:
    return source.as_written(function.__code__.co_qualname.rpartition("<locals>.")[2])


class Calls:
    """Digests functions, methods and partials for a walk."""

    def __init__(self, walk: "Walk") -> None:
        self._walk = walk

    def digest(self, callee: Any, label: str, bound: BoundArgs, *, anonymous: bool = False) -> str:
        """Return the digest of a callable. If `anonymous`, its name and annotations are left out."""
        walk = self._walk
        if isinstance(callee, functools.partial):
            arguments: dict[int | str, ValueRef] = {
                i: ValueRef(f"{label}, argument {i + 1}", v) for i, v in enumerate(callee.args)
            }
            arguments |= {name: ValueRef(f"parameter {name}", value) for name, value in sorted(callee.keywords.items())}
            shifted = {key + len(callee.args) if isinstance(key, int) else key: ref for key, ref in bound.items()}
            inner = walk.subject if anonymous else walk.value
            return mix(
                inner(callee.func, label, arguments | shifted),
                [(key, walk.named_value(ref)) for key, ref in arguments.items()],
            )
        if isinstance(callee, MethodType):
            if not libraries.is_user_function(inspect.unwrap(callee.__func__)):
                return mix(callee.__name__, walk.named_value(ValueRef(label, callee.__self__)))
            shifted = {key + 1 if isinstance(key, int) else key: ref for key, ref in bound.items()}
            return self.digest(
                callee.__func__, label, {**shifted, 0: ValueRef("self", callee.__self__)}, anonymous=anonymous
            )
        if not libraries.is_user_function(callee):
            return self._library(callee, label, bound, anonymous)
        key = id(callee), anonymous, tuple((key, id(ref.value)) for key, ref in bound.items())
        return walk.once(key, (callee, bound), lambda: self._function(callee, bound, anonymous))

    def _library(self, function: Any, label: str, bound: BoundArgs, anonymous: bool) -> str:
        """Digest a library's function. A decorator, such as a cache or a retry, is digested as what it wraps."""
        if overloads := getattr(function, "registry", None):
            return self._walk.value(dict(overloads), label)
        if (wrapped := getattr(function, "__dict__", {}).get("__wrapped__")) is not None:
            # The decorator's module may call a model. IPython wraps the built-in `open` of every notebook.
            origin = getattr(function, "__globals__", {}).get("__name__", type(function).__module__)
            if not (wrapped is open and libraries.package(origin) == "IPython"):
                self._walk.record_origin(origin)
            self._walk.record_memoised(function, label)
            return (self._walk.subject if anonymous else self._walk.value)(wrapped, label, bound)
        closure = [attribute_paths.resolve_outer_name(function, name).value for name in function.__code__.co_freevars]
        user_values = [
            v
            for v in closure
            if isinstance(v, str | int | float)
            or (isinstance(v, FunctionType) and not libraries.is_library(v.__module__))
        ]
        return mix(self._walk.library(function), [self._walk.value(value, label) for value in user_values])

    def modules(self, names: list[str], within: str | None) -> str:
        """Digest imported modules: a library by name, and a project module by its whole file."""
        walk, digests = self._walk, []
        for name, module in modules.imported_modules(names, within, set()):
            if module is None:
                walk.record_library(name)
            elif not walk.is_ignored(name):
                digests.append(walk.record(name, mix(walk.version.module_text(module, name))))
                if module.contains_key:
                    walk.omitted_secrets[f"a key in {name}"] = None
                if modules.has_state(name):
                    walk.record_unread(name, f"the state of the module {name}")
                for key, value in tuple(getattr(sys.modules.get(name), "__dict__", {}).items()):
                    if isinstance(value, functools._lru_cache_wrapper):
                        walk.record_memoised(value, f"{name}.{key}")
        return mix(digests)

    def record_method_accesses(self, method: MethodType) -> None:
        """Record what a method updates and reads, for an object that is digested whole."""
        function = inspect.unwrap(method.__func__)
        if isinstance(function, FunctionType) and (node := source.syntax_of(function.__code__)):
            scope = Scope(function, usage_of(node), {0: ValueRef("self", method.__self__)})
            # The method may never be called, so a plain assignment in it does not mark anything as state.
            mentions = [m for m in scope.usage.mentions if m.how != "assign" or m.path.steps[1:]]
            self._record_accesses(scope, mentions)
            self._record_caches(scope)

    def _record_accesses(self, scope: Scope, mentions: list[Mention]) -> None:
        """Record the addresses that a function updates, reads, and uses as a cache."""
        changes = self._walk.state.changes
        for mention in mentions:
            assigns_name = mention.how == "assign" and not mention.path.steps
            if assigns_name and mention.path.root in scope.usage.comprehension_names:
                continue  # A comprehension's variable is local to it, whatever else has that name.
            refs, rest = scope.follow(mention.path)
            is_method = refs and isinstance(refs[-1].value, MethodType)
            if mention.how != "read" and not is_method and (address := scope.changed_address(mention.path)):
                changes.updated.add(address)
            elif refs:
                into = None
                if mention.feeds is not None and (fed := scope.follow(mention.feeds)[0]):
                    into = frozenset(addresses_of(fed[-1]))
                elif mention.feeds is not None and not mention.feeds.root:
                    into = frozenset()  # The value is only printed.
                passed_on = mention.path.root in scope.names and not mention.path.steps and not rest
                if not passed_on:
                    changes.reads += [(address, into) for address in addresses_of(refs[-1])]
                changes.reads += [(address, into) for ref in refs[:-1] for address in addresses_of(ref)]
        for path, memo in scope.usage.memos.items():
            refs, rest = scope.follow(path)
            if refs and not rest:
                # Only a container counts by identity too, since a placeholder such as None is one object everywhere.
                changes.memos.update(addresses_of(refs[-1])[: None if memo.container else 1])
                # A cache is state as a whole, even where its key is an arm's argument and so names one entry.
                if memo.container and memo.guarded and isinstance(refs[-1].value, attribute_paths.DICTS):
                    changes.updated.add((id(refs[-1].value), attribute_paths.WHOLE))

    def _record_caches(self, scope: Scope) -> None:
        """Record the caches that this function fills lazily."""
        walk, code = self._walk, scope.function.__code__
        for path, memo in scope.usage.memos.items():
            refs, rest = scope.follow(path)
            is_filled = any(mention.path == path and mention.how == "assign" for mention in scope.usage.mentions)
            if refs and not rest and (is_filled or walk.state.omits(refs[-1])):
                label, content = refs[-1].label, refs[-1].value
                is_unset = content is None or content is MISSING
                is_empty = is_unset or (type(content) in attribute_paths.CONTAINERS and not content)
                walk.record_unread(label, f"{label} (a cache that cannot be emptied)")
                if not walk.is_ignored(label):
                    walk.caches.append(UserCache(label, code, lines=memo.lines, is_empty=is_empty))
        owner = scope.arguments[scope.receiver].value if scope.receiver else None
        name = scope.function.__name__
        cached = isinstance(inspect.getattr_static(type(owner), name, None), functools.cached_property)
        if cached and not walk.is_ignored(f"self.{name}"):
            walk.caches.append(UserCache(name, code, functools.partial(vars(owner).pop, name, None)))

    def _function(self, function: FunctionType, bound: BoundArgs, anonymous: bool) -> str:
        walk, node = self._walk, source.syntax_of(function.__code__)
        usage = usage_of(node) if node else usage_from_bytecode(function)
        name = _function_name(function)
        text = walk.version.function_text(function, name)
        scope = Scope(function, usage, bound, walk.version)
        if node and source.contains_key(node):
            walk.omitted_secrets[f"a key in {name}"] = None
        # A constructor's assignments to its instance are initialisation, not state updates.
        initialised = scope.names[:1] if function.__name__ in ("__init__", "__post_init__") else ()
        self._record_accesses(scope, [mention for mention in usage.mentions if mention.path.root not in initialised])
        self._record_caches(scope)
        self._record_variables(scope, name)
        for code in source.nested(function.__code__):
            walk.mentions.update(code.co_names)
            walk.literals += code.co_consts
        parts: list[Any] = [
            walk.record(name, mix(text)),
            self.modules(scope.usage.imports, function.__globals__.get("__package__")),
        ]
        parts += [(key, walk.named_value(ref)) for key, ref in scope.defaults.items() if key not in scope.arguments]
        if not anonymous:  # The function may be a tool, whose name and types the model sees.
            annotations = annotated.annotations_with_classes(function)
            parts += [source.as_written(function.__name__), walk.value(annotations, name)]
        return mix(parts + self._digest_mentions(scope, bound, anonymous=anonymous))

    def _digest_mentions(self, scope: Scope, bound: BoundArgs, *, anonymous: bool) -> list[Any]:
        """Return the digests of the values that a function mentions."""
        walk, function, parts = self._walk, scope.function, list[Any]()
        wrapped, name = vars(function).get("__wrapped__"), _function_name(function)
        for mention in dict.fromkeys(scope.usage.mentions):
            if mention.path.root == "super" and scope.receiver:
                parts.append(walk.named_value(scope.arguments[scope.receiver]))
            refs, rest = scope.follow(mention.path)
            # The caller has digested each argument, except `self`, of which only the attributes in use count.
            is_argument = mention.path.root in scope.names and mention.path.root != scope.receiver
            if not refs or (is_argument and not isinstance(refs[-1].value, MethodType)):
                continue
            is_ignored = any(walk.is_ignored(ref.label) for ref in refs)
            if is_ignored and not walk.is_ignored_library_object(refs[-1]):
                continue
            if any(walk.state.omits(ref) for ref in refs):
                continue
            for ref in refs[:-1]:
                walk.state.watch(ref, content=False)
            last = refs[-1]
            if isinstance(last.value, ModuleType) and not attribute_paths.is_user_defined(last.value):
                names = [key for kind, key in rest if kind == "attribute"]
                with walk.suppress_unread(last.label):
                    walk.record_library(".".join([last.value.__name__, *names[:-1]]), "".join(names[-1:]))
                parts.append(libraries.package(last.value.__name__))
            elif last.value is wrapped and wrapped is not None:
                passed = {key: ref for key, ref in bound.items() if key not in function.__code__.co_consts or key == 0}
                parts.append(walk.subject(wrapped, name, passed) if anonymous else walk.value(wrapped, name, passed))
            elif last.value is not MISSING or len(refs) > 1:
                arguments = {
                    key: ValueRef(argument.label.replace("self", "it"), argument.value)
                    for key, path in mention.arguments
                    if (argument := scope.argument(path))
                }
                parts.append(walk.named_value(last, {} if rest else arguments))
        return parts

    def _record_variables(self, scope: Scope, function: str) -> None:
        names = list(scope.usage.variables)
        for mention in scope.usage.mentions:
            refs, rest = scope.follow(mention.path)
            segments = [mention.path.root, *(key for kind, key in mention.path.steps if kind == "attribute")]
            if refs and refs[-1].value is os.environ and rest and rest[0][0] == "item":
                names.append(rest[0][1])
            is_whole = "environ" in segments and all(kind == "attribute" for kind, _ in mention.path.steps)
            if (is_whole and not self._walk.is_ignored(mention.path.root)) or "expandvars" in segments:
                names.append(None)  # The code may read any variable.
            if segments[-1] in _DYNAMIC_LOOKUPS and not self._walk.is_ignored(segments[-1]):
                self._walk.paid = True  # The lookup may return an agent.
                self._walk.record_unread(segments[-1], f"what {function} finds with {segments[-1]}()", is_code=True)
        for name in names:
            if isinstance(name, Path):
                refs, rest = scope.follow(name)
                name = refs[-1].value if refs and not rest else None
            if not isinstance(name, str):
                self._walk.record_unread("environ", f"the environment, of which {function} names no variable")
            elif self._walk.is_ignored(name):
                continue
            elif self._walk.version.holds_secret(name):
                self._walk.omitted_secrets[f"${name}"] = None
            else:
                self._walk.variables[name] = None
