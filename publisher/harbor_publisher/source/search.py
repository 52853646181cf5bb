"""The search of a source for the folders of tasks and templates."""

import errno
import os
from collections.abc import Iterator

from ..base.ignores import matcher
from ..base.problems import Problem, collecting, os_errors
from ..model.layout import MARKER
from ..options import Options
from .rows import ROWS_FILE

MAX_DEPTH = 6


def search(root: str, options: Options, problems: list[Problem]) -> Iterator[str]:
    """Yield the folder of each task and template. Errors and warnings go in `problems`."""
    excluded, not_tasks = matcher(options.exclude), {options.output, *options.all_layers}

    def visit(folder: str, depth: int) -> Iterator[str]:
        entries: list[os.DirEntry[str]] = []
        with collecting(problems), os_errors("unreadable", folder), os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: os.fsencode(entry.name))
        problems.extend(_near_misses(folder, {entry.name for entry in entries}, depth))
        for entry in entries:
            name, path = entry.name, entry.path
            if name.startswith(".") or name == "node_modules":
                continue
            if path in not_tasks or excluded(f"{path[len(root) + 1 :]}/"):
                continue
            if depth == MAX_DEPTH:
                if is_task(path):
                    cause = f"it is more than {MAX_DEPTH} levels down"
                    problems.append(_passed_over(path, cause, "move it up"))
            elif entry.is_symlink():
                if is_task(path):
                    problems.append(Problem("link", path, "a link to a task folder", task=name))
            elif entry.is_dir() and is_task(path):
                yield path
            elif entry.is_dir() and not (has(f"{path}/{MARKER}") or has(f"{path}/pyvenv.cfg")):
                yield from visit(path, depth + 1)

    return visit(root, 0)


def is_task(folder: str) -> bool:
    return config_in(folder) is not None


def config_in(folder: str) -> str | None:
    """Return the file that makes a folder a task or a template. A template needs fields."""
    if has(f"{folder}/task.toml"):
        return "task.toml"
    fields = (f"{folder}/{ROWS_FILE}", f"{folder}/task_data.json")
    return (
        "task.template.toml"
        if has(f"{folder}/task.template.toml") and any(map(has, fields))
        else None
    )


def has(path: str) -> bool:
    """Do what `os.path.lexists` does, at a third of the cost."""
    return os.access(path, os.F_OK, follow_symlinks=False)


def _near_misses(folder: str, names: set[str], depth: int) -> Iterator[Problem]:
    """Yield a problem if a folder that is no task was meant to be one."""
    instructed = names & {"instruction.md", "instruction.template.md"}
    if "task.toml" in names:  # It was not found by name, so the folder cannot be entered.
        yield Problem("unreadable", folder, os.strerror(errno.EACCES))
    elif miscased := sorted(name for name in names if name.lower() == "task.toml"):
        message = f"{miscased[0]} must be named task.toml"
        yield Problem("wrong-case", f"{folder}/{miscased[0]}", message)
    elif "task.template.toml" in names:
        yield _passed_over(folder, "it has task.template.toml, but no fields", f"add {ROWS_FILE}")
    elif ROWS_FILE in names and instructed:
        yield _passed_over(folder, f"it has {ROWS_FILE}, but no task.toml", "add a task.toml")
    elif depth and instructed and names & {"environment", "tests", "solution"}:
        yield _passed_over(folder, "it has an instruction, but no task.toml", "add a task.toml")


def _passed_over(folder: str, cause: str, advice: str) -> Problem:
    message = f"the folder looks like a task or a template, and is not published: {cause}"
    return Problem(
        "passed-over", folder, message, help=f"{advice}, or name it in Dataset(exclude=...)"
    )
