"""How a function uses the names around it: what it reads, what it only updates, and what it passes on."""

import ast
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from oryxnb._fingerprint.source import Function

_MUTATORS = frozenset(
    "append appendleft extend insert add update clear remove discard pop popleft setdefault subtract".split()  # noqa: SIM905
)
# Ways to read external state that raise no audit event.
READS_EXTERNAL_STATE = frozenset(
    """exists lexists is_file isfile is_dir isdir is_symlink islink readlink stat lstat getmtime getctime getsize
    argv stdin eval exec""".split()  # noqa: SIM905
)
_PRINT_FUNCTIONS = frozenset({"print", "debug", "info", "warning", "error"})


@dataclass(frozen=True)
class Path:
    """A name, and the attributes and subscripts after it. A subscript is a constant, a `Path`, or `...`."""

    root: str
    steps: tuple[tuple[Literal["attribute", "item"], Any], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Mention:
    """One mention of a path.

    Attributes:
        how: "assign" replaces what the path leads to, and "update" builds on it or changes it in place.
        feeds: For a read inside an update, the path being updated. `Path("")` if the value is only printed.
        arguments: For a path that is called, the arguments that are themselves paths, by position or keyword.
    """

    path: Path
    how: Literal["read", "assign", "update"] = "read"
    feeds: Path | None = None
    arguments: tuple[tuple[int | str, Path], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Memo:
    """A value that a function fills lazily.

    Attributes:
        guarded: Whether an `if` fills the value when it is empty.
        lines: The lines that may fill the value.
    """

    container: bool = False
    guarded: bool = False
    lines: range = range(0)


@dataclass
class NameUsage:
    """Everything that one function mentions.

    Attributes:
        rebound: Names that the function assigns, so that a parameter among them may not be what was passed.
        memos: Paths that the function fills when they are empty, such as a cache or a lazily built client.
        variables: The environment variables that the function looks up.
        comprehension_names: Names that the function binds only in comprehensions. Elsewhere they are outer names.
    """

    mentions: list[Mention] = field(default_factory=list)
    rebound: set[str] = field(default_factory=set)
    memos: dict[Path, Memo] = field(default_factory=dict)
    imports: list[str] = field(default_factory=list)
    variables: list[Any] = field(default_factory=list)
    comprehension_names: set[str] = field(default_factory=set)


def path_of(node: ast.AST) -> Path | None:
    """Return an expression as a path, or None if it is not one."""
    step: tuple[Literal["attribute", "item"], Any]
    match node:
        case ast.Name(id=name):
            return Path(name)
        case ast.Attribute(value=base, attr=name):
            step = "attribute", name
        case ast.Call(func=ast.Name(id="type"), args=[base]):
            step = "attribute", "__class__"
        case ast.Subscript(value=base, slice=key):
            step = "item", _key(key)
        case ast.Call(func=ast.Attribute(value=base, attr="get"), args=[key, *_]):
            step = "item", _key(key)
        case _:
            return None
    return Path(path.root, (*path.steps, step)) if (path := path_of(base)) else None


def _key(node: ast.expr) -> Any:
    return node.value if isinstance(node, ast.Constant) else path_of(node) or ...


def imports_in(node: ast.AST) -> list[str]:
    """Return the modules that the import statements under a node may load. Relative names keep their dots."""
    modules = []
    for statement in ast.walk(node):
        if isinstance(statement, ast.Import):
            modules += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (statement.module or "")
            prefix = f"{module}." if statement.module else module
            modules += [module, *(prefix + alias.name for alias in statement.names)]
    return modules


class _NameVisitor(ast.NodeVisitor):
    def __init__(self) -> None:
        self.usage = NameUsage()
        self._feeds: Path | None = None

    def _mention(self, node: ast.AST, **details: Any) -> bool:
        if (path := path_of(node)) is None:
            return False
        self.usage.mentions.append(Mention(path=path, feeds=self._feeds, **details))
        for (kind, name), (next_kind, key) in zip((("attribute", path.root), *path.steps), path.steps, strict=False):
            if (kind, name, next_kind) == ("attribute", "environ", "item"):
                self.usage.variables.append(key)
        while not isinstance(node, ast.Name):  # Subscripts and the arguments of `get` are expressions too.
            if isinstance(node, ast.Call):
                is_type = isinstance(node.func, ast.Name)
                self._visit_all([] if is_type else [*node.args, *node.keywords])
                node = node.args[0] if is_type else node.func
            elif isinstance(node, ast.Subscript | ast.Attribute):
                self._visit_all([node.slice] if isinstance(node, ast.Subscript) else [])
                node = node.value
        return True

    def _visit_all(self, nodes: list[Any], feeds: Path | None = None) -> None:
        outer, self._feeds = self._feeds, feeds or self._feeds
        for node in nodes:
            self.visit(node)
        self._feeds = outer

    def _visit_path(self, node: ast.Name | ast.Attribute | ast.Subscript) -> None:
        stored = not isinstance(node.ctx, ast.Load)
        if stored and isinstance(node, ast.Name):
            self.usage.rebound.add(node.id)
        if not self._mention(node, how="assign" if stored else "read"):
            self.generic_visit(node)

    visit_Name = visit_Attribute = visit_Subscript = _visit_path

    def visit_Compare(self, node: ast.Compare) -> None:
        last = node.comparators[-1]
        if isinstance(node.ops[-1], ast.In | ast.NotIn) and getattr(last, "attr", getattr(last, "id", "")) == "environ":
            self.usage.variables.append(_key(node.left))
            return self._visit_all([node.left])
        return self._visit_all([node.left, *node.comparators])

    def visit_arg(self, node: ast.arg) -> None:
        self.usage.rebound.add(node.arg)  # A nested function's parameter hides the outer name.
        self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self.usage.rebound.add(node.target.id)
        if not self._mention(node.target, how="update"):
            self.visit(node.target)
        self._visit_all([node.value], path_of(node.target))

    def visit_Assign(self, node: ast.Assign) -> None:
        self._visit_all(node.targets)
        self._visit_all([node.value], path_of(node.targets[0]) if len(node.targets) == 1 else None)

    def visit_Expr(self, node: ast.Expr) -> None:
        call = node.value
        if isinstance(call, ast.Call):
            name = call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")
            if name in _MUTATORS and isinstance(call.func, ast.Attribute) and self._mention(call.func, how="update"):
                return self._visit_all([*call.args, *call.keywords], path_of(call.func.value))
            if name in _PRINT_FUNCTIONS:
                self.visit(call.func)
                return self._visit_all([*call.args, *call.keywords], Path(""))
        return self._visit_all([call])

    def visit_Call(self, node: ast.Call) -> None:
        if self._mention(node):
            return
        name = node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
        if name == "getenv" and node.args:
            self.usage.variables.append(_key(node.args[0]))
        spread = any(isinstance(argument, ast.Starred) for argument in node.args)
        passed: list[tuple[Any, ast.expr]] = [*enumerate([] if spread else node.args)]
        passed += [(keyword.arg, keyword.value) for keyword in node.keywords if keyword.arg]
        arguments = tuple((key, path) for key, value in passed if (path := path_of(value)))
        if not self._mention(node.func, arguments=arguments):
            self.visit(node.func)
        self._visit_all([*node.args, *node.keywords])

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        start = len(self.usage.mentions)
        self._visit_all(node.body)
        inside = self.usage.mentions[start:]
        self._visit_all(node.orelse)

        negated = isinstance(node.test, ast.UnaryOp)
        test = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
        path, container = None, False
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot):
            container = isinstance(test.ops[0], ast.In | ast.NotIn)
            path = path_of(test.comparators[0] if container else test.left)
            negated ^= isinstance(test.ops[0], ast.NotIn | ast.Is)
        elif negated and any(mention.how == "assign" and mention.path == _tested_path(test) for mention in inside):
            path = _tested_path(test)
        if path:
            lines = range(node.lineno, (node.end_lineno or 0) + 1 if negated else sys.maxsize)
            self.usage.memos.setdefault(path, Memo(container=container, guarded=negated, lines=lines))


def _tested_path(test: ast.expr) -> Path | None:
    """Return the path in `if not self.client`, or in `if not hasattr(self, "client")`."""
    match test:
        case ast.Call(func=ast.Name(id="hasattr"), args=[holder, ast.Constant(value=name)]) if base := path_of(holder):
            return Path(base.root, (*base.steps, ("attribute", name)))
    return path_of(test)


def _comprehension_names(function: Function) -> set[str]:
    comprehension_names: set[str] = set()
    local = {parameter.arg for parameter in ast.walk(function.args) if isinstance(parameter, ast.arg)}
    nodes: list[ast.AST] = [*function.body] if isinstance(function.body, list) else [function.body]
    for node in nodes:
        match node:
            case ast.comprehension(target=target):
                comprehension_names |= {part.id for part in ast.walk(target) if isinstance(part, ast.Name)}
                nodes += [node.iter, *node.ifs]
                continue
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Lambda():
                local.add(getattr(node, "name", ""))
                continue
            case ast.Name(ctx=ast.Store() | ast.Del()):
                local.add(node.id)
            case ast.alias():
                local.add(node.asname or node.name.partition(".")[0])
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                local.add(name)
        nodes += ast.iter_child_nodes(node)
    return comprehension_names - local


@lru_cache(maxsize=4096)
def usage_of(node: Function) -> NameUsage:
    visitor = _NameVisitor()
    for part in node.body if isinstance(node.body, list) else [node.body]:
        visitor.visit(part)
    usage = visitor.usage
    usage.imports, usage.comprehension_names = imports_in(node), _comprehension_names(node)
    # Looking in a container makes it a cache only if the same code also adds to it.
    changed = {Path(mention.path.root, mention.path.steps[:-1]) for mention in usage.mentions if mention.how != "read"}
    usage.memos = {path: memo for path, memo in usage.memos.items() if not memo.container or path in changed}
    return usage
