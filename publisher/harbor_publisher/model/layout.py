"""Names that have a meaning in a task or a dataset."""

import re

from ..base.names import is_file_name

MARKER = ".harbor-publish.json"
MANIFEST = "dataset.toml"
ROOT_FILES = frozenset(
    {"task.toml", "instruction.md", "README.md", "trajectory.json", ".gitignore", "task_data.json"}
)
ROOT_FOLDERS = frozenset({"environment", "tests", "solution", "steps", "wrong"})
PUBLISHED_NAMES = (ROOT_FILES | ROOT_FOLDERS) - {"task_data.json", "wrong"}
"""A publish may write these names at the top of a task."""

_STEP = re.compile(r"steps/[^/]+/")
_TEMPLATE_NAME = re.compile(r"(.+?)\.template(\..*)?", re.DOTALL)
_HARBOR_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9._-]*/[a-zA-Z0-9][a-zA-Z0-9._-]*")


def step_prefix(name: object) -> str:
    """Return what the paths of a step's files start with. A step's folder is shaped like a task."""
    return f"steps/{name}/"


def without_step(path: str) -> str:
    """Return a path within its step's folder. A path outside any step stays as it is."""
    found = _STEP.match(path)
    return path[found.end() :] if found else path


def is_script(path: str) -> bool:
    """Tell whether Harbor runs this file as the test or the solution of a task or a step."""
    return without_step(path) in ("tests/test.sh", "solution/solve.sh")


def is_trajectory(path: str) -> bool:
    return without_step(path) == "trajectory.json"


def in_solution(path: str) -> bool:
    """Tell whether this is the solution/ of a task or a step, or lies in one."""
    return without_step(path).partition("/")[0] == "solution"


def is_harbor_name(name: object) -> bool:
    return isinstance(name, str) and bool(_HARBOR_NAME.fullmatch(name)) and ".." not in name


def is_leftover(name: str) -> bool:
    """Tell whether a cache or an editor made this file or folder."""
    return name in ("__pycache__", ".DS_Store") or name.endswith((".pyc", ".swp", ".swo", "~"))


def rendered_name(name: str) -> str | None:
    """Return the name that a template file is published under, or None for any other file."""
    found = _TEMPLATE_NAME.fullmatch(name)
    return found[1] + (found[2] or "") if found else None


def is_covered(path: str) -> bool:
    """Tell whether a task could have a file or folder at this relative path."""
    top, *rest = parts = path.split("/")
    if not all(is_file_name(part) and not is_leftover(part) for part in parts):
        return False
    return top in ROOT_FOLDERS or (not rest and (rendered_name(top) or top) in ROOT_FILES)
