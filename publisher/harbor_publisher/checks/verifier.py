"""Checks that parse a Python verifier. They never import or run it."""

import ast
import os
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache

from ..base.problems import Problem, refused
from ..base.reading import MAX_SCRIPT, decode
from ..model.plan import Plan
from ..plan.shim import HELPERS
from ..source.reader import Reads

_OFFERED = ("workspace", "task_data", "state")
_NO_REWARD = "so every trial ends with no reward"
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def contract(plan: Plan, reads: Reads) -> tuple[Problem, ...]:
    return (
        _contract_problems(plan.verifier.read(MAX_SCRIPT), plan.verifier.origin)
        if plan.verifier
        else ()
    )


def missing_modules(plan: Plan, reads: Reads) -> Iterator[Problem]:
    if plan.verifier is None:
        return
    home = os.path.dirname(plan.verifier.origin)
    # All that lies beside a verifier in tests/ is published with it.
    if "tests/verifier.py" in plan.entries and os.path.basename(home) == "tests":
        return
    for name, line in _imports(plan.verifier.read(MAX_SCRIPT)).items():
        if f"tests/{name}.py" in plan.entries or f"tests/{name}" in plan.entries:
            continue
        dockerfile = plan.authored.get("environment/Dockerfile")
        if dockerfile and name.encode() in dockerfile.head(MAX_SCRIPT):
            continue  # The image may have it.
        for module, probe in ((f"{name}.py", f"{name}.py"), (name, f"{name}/__init__.py")):
            if reads.shared("file", f"{home}/{probe}"):
                message = f"{module} is beside the verifier but is not published, {_NO_REWARD}"
                path = os.path.relpath(f"{home}/{module}", reads.options.base or ".")
                advice = f'add Shared("{path}", into="tests/{module}") to Dataset(shared=[...])'
                yield Problem("missing-module", plan.verifier.origin, message, line, help=advice)


@lru_cache(maxsize=16)
def _imports(code: bytes) -> dict[str, int]:
    """Map each import that is sure to run to its line, except Python's modules and the helpers."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    inner = [s for f in body if isinstance(f, _Function) and f.name == "verify" for s in f.body]
    found = {
        name.partition(".")[0]: node.lineno for node in (*inner, *body) for name in _modules(node)
    }
    return {
        n: line for n, line in found.items() if n not in sys.stdlib_module_names and n != "nemo_gym"
    }


def _modules(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return (
        [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []
    )


@lru_cache(maxsize=16)
def _contract_problems(code: bytes, path: str) -> tuple[Problem, ...]:
    """Refuse a verifier that cannot be published, and return the problems that can be silenced."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
            compile(tree, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        decode(code, path)  # If the encoding is the cause, this says so in plainer words.
        message = f"syntax error: {getattr(error, 'msg', error)}"
        raise refused("bad-verifier", path, message, getattr(error, "lineno", 1) or 1) from None
    except (RecursionError, MemoryError):
        raise refused("too-deep", path, "nested too deeply for Python's parser") from None

    functions = [
        node for node in tree.body if isinstance(node, _Function) and node.name == "verify"
    ]
    for function in functions:
        given = function.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
        if any(parameter and parameter.arg == "response" for parameter in parameters):
            message = "verify takes `response`, but a test script never sees the agent's reply"
            raise refused("verifier-response", path, message, function.lineno)

    found = []
    bindings = _bindings(tree)
    if not bindings:
        found.append(Problem("unusable-verifier", path, f"there is no verify, {_NO_REWARD}"))
    elif bindings == 1 and functions and not functions[0].decorator_list:
        for name in _required(functions[0].args):
            if name not in _OFFERED:
                message = f"verify requires {name!r}, which it cannot get, {_NO_REWARD}"
                found.append(Problem("unusable-verifier", path, message, functions[0].lineno))
    # An import under `try` or `if` may be optional, so only these are sure to run.
    for node in [*tree.body, *(functions[-1].body if functions else ())]:
        for name in _missing_helpers(node):
            message = f"the shim has no {name}, {_NO_REWARD}"
            found.append(Problem("missing-helper", path, message, node.lineno))
    return tuple(found)


def _bindings(tree: ast.Module) -> int:
    """Count the statements that may give the module a `verify`."""
    total = 0
    nodes: list[ast.AST] = [tree]
    while nodes:
        match node := nodes.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                total += node.name in ("verify", "__getattr__")
                continue
            case ast.Name(id="verify", ctx=ast.Store()):
                total += 1
            case ast.alias():
                total += (node.asname or node.name) in ("verify", "*")
        nodes += ast.iter_child_nodes(node)
    return total


def _required(given: ast.arguments) -> list[str]:
    positional = [*given.posonlyargs, *given.args]
    required = positional[: len(positional) - len(given.defaults)]
    pairs = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    required += [parameter for parameter, default in pairs if default is None]
    return [parameter.arg for parameter in required]


def _missing_helpers(node: ast.stmt) -> Iterator[str]:
    for module in _modules(node):
        if module.partition(".")[0] == "nemo_gym" and module not in HELPERS:
            yield module
        elif module in HELPERS and isinstance(node, ast.ImportFrom):
            names = [alias.name for alias in node.names]
            yield from (f"{module}.{name}" for name in names if name not in {*HELPERS[module], "*"})
