"""Find a source's tasks. This reads folder names and rows, and no task's files."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from ..base.codes import WARNINGS
from ..base.diagnostics import relative
from ..base.names import MANIFEST
from ..base.problems import Problem, collecting, refused
from ..options import Options
from .rows import ROWS_FILE, Row, find_rows
from .search import has, is_task, search


class TaskSource(NamedTuple):
    """A task folder, or one row of the template in `folder`."""

    id: str
    folder: str
    row: Row | None = None

    @property
    def place(self) -> tuple[str, int]:
        """The file and line that stand for the task as a whole."""
        if self.row:
            return f"{self.folder}/{ROWS_FILE}", self.row.line
        return f"{self.folder}/task.toml", 1

    @property
    def key(self) -> str:
        """All that a plan may take from this value. A row's line is not part of it."""
        return f"{self.folder}\0{self.row.digest if self.row else ''}"

    def homes(self, root: str) -> list[str]:
        """Where the task's task_data.py and shared verifier.py may be, nearest first."""
        return [self.folder, root] if self.row and self.folder != root else [root]

    def own(self, problem: Problem) -> Problem:
        """`problem` with this task's id, and with its place if it has none."""
        path, line = (problem.path, problem.line) if problem.path else self.place
        return problem._replace(path=path, line=line, task=self.id)


class Source(NamedTuple):
    folder: str
    root: str
    """The dataset root, which holds task_data.py and verifier.py."""
    tasks: dict[str, TaskSource]
    problems: list[Problem]
    warnings: list[Problem]

    @property
    def manifest(self) -> str | None:
        """Where dataset.toml would be; a single task publishes none."""
        return f"{self.root}/{MANIFEST}" if self.root == self.folder else None

    def problems_of(self, task_id: str) -> list[Problem]:
        return [problem for problem in self.problems if problem.task == task_id]


def discover(options: Options) -> Source:
    """The source's tasks. Never raises: faults are in `Source.problems`."""
    problems: list[Problem] = []
    folder = os.path.realpath(options.source)
    root, folders = folder, [folder]
    if not os.path.isdir(folder):
        folders = []
        state = "is not a folder" if os.path.exists(folder) else "does not exist"
        cure = "name the folder that holds the dataset, the template or the task"
        problems.append(Problem("no-tasks", folder, f"the source {state}", help=cure))
    elif not is_task(folder):
        folders = list(search(folder, options, problems))
    elif not has(f"{folder}/{ROWS_FILE}"):
        root = os.path.dirname(folder)

    tasks: dict[str, TaskSource] = {}
    repeats: dict[str, list[TaskSource]] = {}
    for found in folders:
        with collecting(problems):
            for task in _tasks_in(found, problems):
                if tasks.setdefault(task.id, task) is not task:
                    repeats.setdefault(task.id, [tasks[task.id]]).append(task)
    for task_id, same in repeats.items():
        del tasks[task_id]
        problems.append(clash("duplicate-id", "one id is used more than once", same, root))
    warnings = [problem for problem in problems if problem.code in WARNINGS]
    problems = [problem for problem in problems if problem.code not in WARNINGS]
    if not tasks and not problems:
        problems += [Problem("no-tasks", folder, "no task found"), *warnings]
    return Source(folder, root, tasks, problems, warnings)


def clash(code: str, message: str, tasks: list[TaskSource], root: str) -> Problem:
    """One problem that names all of `tasks`."""
    places = [f"{relative(task.place[0], root)}:{task.place[1]}" for task in tasks]
    return tasks[-1].own(Problem(code, "", message, detail=f"used by {', '.join(places)}"))


def _tasks_in(folder: str, problems: list[Problem]) -> Iterator[TaskSource]:
    rows = f"{folder}/{ROWS_FILE}"
    if not has(rows):
        yield TaskSource(os.path.basename(folder), folder)
    elif not os.path.isfile(rows):
        raise refused("unreadable", rows, "it is not a regular file")
    else:
        yield from (TaskSource(task_id, folder, row) for task_id, row in find_rows(rows, problems))
