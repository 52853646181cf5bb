"""What can be told about a Python verifier by parsing it. It is never imported or run."""

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache

from ..base.problems import Problem, refused
from ..base.reading import MAX_SCRIPT, decode
from ..base.values import Plan
from ..plan.shim import HELPERS
from ..source.reader import Reads

_OFFERED = ("workspace", "task_data", "state")
_NO_REWARD = "so every trial ends with no reward"
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def contract(plan: Plan, reads: Reads) -> tuple[Problem, ...]:
    return _judge(plan.verifier.read(MAX_SCRIPT), plan.verifier.origin) if plan.verifier else ()


@lru_cache(maxsize=16)
def _judge(code: bytes, path: str) -> tuple[Problem, ...]:
    """Refuse a verifier that cannot grade; return the warnings of one that is published."""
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
    """How many statements may give the module a `verify`."""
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
    if isinstance(node, ast.Import):
        modules = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        modules = [node.module]
        for alias in node.names if node.module in HELPERS else ():
            if alias.name not in {*HELPERS[node.module], "*"}:
                yield f"{node.module}.{alias.name}"
    else:
        return
    yield from (m for m in modules if m.partition(".")[0] == "nemo_gym" and m not in HELPERS)
