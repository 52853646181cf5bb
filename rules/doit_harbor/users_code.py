"""A variable that the user's own code reads is not ours."""

import ast
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harbor_publisher.base.names import inside

_NOT_THE_USERS = ("doit", "doit_harbor", "harbor_publisher")


def variables_read(folder: str) -> set[str] | None:
    """Search for `get_var("name")`. Returns None if the user's code never uses doit's `get_var`."""
    files = [list(_nodes(file)) for file in _files(folder)]
    if not any(any(map(_imports_doit, nodes)) and any(map(_is_get_var, nodes)) for nodes in files):
        return None
    return {
        name.value
        for nodes in files
        for call in nodes
        if isinstance(call, ast.Call) and _is_get_var(call.func)
        for name in [*call.args[:1], *(one.value for one in call.keywords if one.arg == "name")]
        if isinstance(name, ast.Constant) and isinstance(name.value, str)
    }


def _nodes(file: Path) -> Iterator[ast.AST]:
    """Parse a file that may use `get_var`. One that Python cannot read or parse uses nothing."""
    with suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if b"get_var" in (code := file.read_bytes()):
            return ast.walk(ast.parse(code))
    return iter(())


def _imports_doit(node: ast.AST) -> bool:
    match node:
        case ast.ImportFrom(module=str(name)) | ast.alias(name=name):
            return name.partition(".")[0] == "doit"
    return False


def _is_get_var(node: ast.AST) -> bool:
    match node:
        case ast.Name(id="get_var") | ast.Attribute(attr="get_var") | ast.alias(name="get_var"):
            return True
    return False


def _files(folder: str) -> set[Path]:
    """List the Python files beside dodo.py, and the loaded modules that may be the user's."""
    files = set(Path(folder).glob("*.py"))
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        file = names.get("__file__")
        if isinstance(file, str) and name.partition(".")[0] not in _NOT_THE_USERS:
            is_below = inside(file, folder) and "/site-packages/" not in file
            if file.endswith(".py") and (is_below or "get_var" in names or "doit" in names):
                files.add(Path(file))
    return set(filter(Path.is_file, files))
