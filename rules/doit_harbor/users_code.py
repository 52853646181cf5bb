"""Which variables the user's own code reads, by parsing it."""

import ast
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harbor_publisher.base.names import inside

_NOT_THE_USERS = ("doit", "doit_harbor", "harbor_publisher")


class Read(NamedTuple):
    spelled: set[str]
    """The names that stand in calls of `get_var`."""
    guessed: set[str]
    """If some call is given its name in another way, every other text in the code."""


def variables_read(folder: str) -> Read | None:
    """None if the code never uses `get_var`."""
    trees = list(_modules(folder))
    uses = list(_uses_of_get_var(trees))
    if not uses:
        return None
    spelled = {name for name in uses if name}
    nodes = (node for tree in trees for node in ast.walk(tree) if None in uses)
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    return Read(spelled, texts - spelled)


def _modules(folder: str) -> Iterator[ast.Module]:
    """With those in dodo.py's folder that a function will only import when it is called."""
    files = list(_loaded(folder))
    for file in files:
        with suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            yield (tree := ast.parse(file.read_bytes()))
            files += {*_imported(tree, file, folder)} - {*files}


def _loaded(folder: str) -> Iterator[Path]:
    """The modules in dodo.py's folder, and those elsewhere that have imported doit."""
    for name, module in list(sys.modules.items()):
        found = getattr(module, "__dict__", {})
        file = found.get("__file__")
        if not isinstance(file, str) or name.partition(".")[0] in _NOT_THE_USERS:
            continue
        is_beside = inside(file, folder) and "/site-packages/" not in file
        if file.endswith(".py") and (is_beside or "get_var" in found or "doit" in found):
            yield Path(file)


def _imported(tree: ast.Module, file: Path, folder: str) -> Iterator[Path]:
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for alias in node.names:
            path = Path(os.path.normpath(file.joinpath(*[".."] * level)) if level else folder)
            names = list(filter(None, f"{package}.{alias.name}".split(".")))
            for name in names if names[0] not in _NOT_THE_USERS else ():
                path /= name
                yield from filter(Path.is_file, [Path(f"{path}.py"), path / "__init__.py"])


def _uses_of_get_var(trees: list[ast.Module]) -> Iterator[str | None]:
    """The name that each use asks for; None where it is not spelled out in the call."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    imported = (node for node in nodes if isinstance(node, ast.alias) and node.name == "get_var")
    names = {"get_var", *(node.asname for node in imported)}
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        is_name = isinstance(node, ast.Name) and node.id in names
        if is_name or (isinstance(node, ast.Attribute) and node.attr == "get_var"):
            match calls.get(node):  # type: ignore[call-overload]
                case ast.Call(args=[ast.Constant(value=str(name)), *_]):
                    yield name
                case _:
                    yield None
