"""Signs in a Python verifier's text that it needs something which only its image has."""

import ast
import posixpath
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

from ..base.reading import MAX_SCRIPT, MIB
from ..images.dockerfile import instructions
from ..model.containers import agent_container
from ..model.entries import is_file
from ..model.plan import Plan

_TOP_FOLDER = re.compile(r"(?<![\w./:}-])/([\w.-]+)")
_MADE_BY_HARBOR = {"tests", "logs", "solution"}
_ON_ANY_MACHINE = {"bin", "dev", "tmp", "usr"}
_READS_A_PATH = "it reads a path of the container"


class Need(NamedTuple):
    """A reason why a verifier cannot run outside its container."""

    reason: str
    only_the_workspace: bool = False
    """If it only names the workspace by its path, an empty workspace can still be graded."""


def need_of(plan: Plan) -> Need | None:
    assert plan.verifier
    files = [path for path in plan.entries if is_file(plan.entries, path)]
    own = [path for path in files if path.startswith("tests/") and path not in plan.generated]
    modules = [plan.verifier, *(plan.entries[path] for path in own if path.endswith(".py"))]
    texts = {text for module in modules for text in _string_literals(module.head(MAX_SCRIPT))}
    named = {found[1] for text in texts if (found := _TOP_FOLDER.match(text))}

    workspace = {"app", *_TOP_FOLDER.findall(plan.workspace)}
    folders, variables = set(_MADE_BY_HARBOR), set()
    # Beside a docker_image, the Dockerfile is still the best hint of what that image holds.
    agent = agent_container(plan.entries, plan.config)
    dockerfile = plan.entries[agent.dockerfile].head(MIB) if agent.dockerfile else b""
    for name, value, *_ in instructions(dockerfile):
        (workspace if name == "WORKDIR" else folders).update(_TOP_FOLDER.findall(value))
        if name == "ENV":
            variables.update(re.findall(r"^\w+|(?<=\s)\w+(?==)", value))
    in_image = {path for path in files if path.startswith("environment/")} - {agent.dockerfile}

    if named & (folders - workspace - _ON_ANY_MACHINE):
        return Need(_READS_A_PATH)
    if set(map(posixpath.basename, in_image)) & set(map(posixpath.basename, texts)) - {"answer.md"}:
        return Need("it reads a file of the image")
    if variables & texts:
        return Need("it reads a variable of the image")
    return Need(_READS_A_PATH, only_the_workspace=True) if named & workspace else None


@lru_cache(maxsize=64)
def _string_literals(code: bytes) -> frozenset[str]:
    """Return the string literals, except docstrings.

    One that continues another string is no absolute path, so it loses its leading slash.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset()
    unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
    later = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values[1:]}
    later |= {n.right for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Add)}
    return frozenset(
        node.value.lstrip("/") if node in later else node.value
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in unused
    )
