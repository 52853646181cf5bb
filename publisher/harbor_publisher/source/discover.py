"""Find a source's tasks. This reads folder names and rows, and no task's files."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from ..base.codes import SILENCEABLE
from ..base.diagnostics import count, relative, some
from ..base.names import require_utf8_locale
from ..base.problems import Problem, collecting, os_errors, refused
from ..model.layout import MANIFEST
from ..options import Options
from .rows import ROW_FOLDERS, ROWS_FILE, Row, find_rows
from .search import config_in, has, is_task, search
from .selection import Selection


class TaskSource(NamedTuple):
    """A task's folder, or one row of the template in `folder`."""

    id: str
    folder: str
    row: Row | None = None
    config: str = "task.toml"
    """The other name that this can have is task.template.toml."""
    layers: tuple[int, ...] = ()
    """The indexes of the shared layers that the task takes."""
    has_row_folder: bool = False

    @property
    def row_folder(self) -> str:
        return f"{self.folder}/{ROW_FOLDERS}/{self.id}"

    @property
    def place(self) -> tuple[str, int]:
        """Return the file and line that stand for the task as a whole."""
        if self.row:
            return f"{self.folder}/{ROWS_FILE}", self.row.line
        return f"{self.folder}/{self.config}", 1

    @property
    def key(self) -> str:
        """The key has all that a plan may take from this value. A row's line is not in it."""
        row = self.row.digest if self.row else ""
        return f"{self.folder}\0{row}\0{self.config}\0{self.layers}\0{self.has_row_folder:d}"

    def paths(self, source: str) -> list[str]:
        """Return the paths that a pattern with a / is matched with."""
        path = self.folder[len(source) + 1 :]
        return [path, os.path.join(path, self.id)] if self.row else [path]

    def homes(self, root: str) -> list[str]:
        """List the folders that may hold the task's task_data.py and verifier.py, nearest first."""
        return [self.folder, root] if self.row and self.folder != root else [root]

    def own(self, problem: Problem) -> Problem:
        """Give a problem this task's id, and the task's place if it has none."""
        path, line = (problem.path, problem.line) if problem.path else self.place
        entry = problem.entry
        if not entry and problem.path.startswith(f"{self.folder}/"):
            entry = problem.path.removeprefix(f"{self.row_folder}/").removeprefix(f"{self.folder}/")
        return problem._replace(path=path, line=line, task=self.id, entry=entry)


class Source(NamedTuple):
    folder: str
    root: str
    """The dataset's root holds task_data.py and verifier.py."""
    tasks: dict[str, TaskSource]
    problems: list[Problem]
    warnings: list[Problem]
    unselected: list[TaskSource]
    manifest: str | None
    """dataset.toml would be here. A single task publishes none."""
    is_part: bool = False
    """Whether `tasks` are only some of the dataset's, for this run."""
    repeated: tuple[TaskSource, ...] = ()
    """Tasks that are not in `tasks`, because they share an id."""

    def problems_of(self, task_id: str) -> list[Problem]:
        return [problem for problem in self.problems if problem.task == task_id]


def discover(options: Options) -> Source:
    """Find the source's tasks. This never raises: faults are in `Source.problems`."""
    problems: list[Problem] = []
    folder = os.path.realpath(options.source)
    root, folders = folder, [folder]
    with collecting(problems):
        require_utf8_locale(folder)
    if problems:
        folders = []
    elif not os.path.isdir(folder):
        folders = []
        state = "is not a folder" if os.path.exists(folder) else "does not exist"
        advice = "name the folder that holds the dataset, the template or the task"
        problems.append(Problem("no-tasks", folder, f"the source {state}", help=advice))
    elif not is_task(folder):
        folders = list(search(folder, options, problems))
    elif not has(f"{folder}/{ROWS_FILE}"):
        root = os.path.dirname(folder)

    everything: list[TaskSource] = []
    for found in folders:
        with collecting(problems):
            everything.extend(_tasks_in(found, problems))
    selected, unselected = _select(everything, folder, options, problems)
    tasks: dict[str, TaskSource] = {}
    repeats: dict[str, list[TaskSource]] = {}
    for task in selected:
        if tasks.setdefault(task.id, task) is not task:
            repeats.setdefault(task.id, [tasks[task.id]]).append(task)
    for task_id, same in repeats.items():
        del tasks[task_id]
        problems.append(clash("duplicate-id", "one id is used more than once", same, root))
    warnings = [problem for problem in problems if problem.code in SILENCEABLE]
    problems = [problem for problem in problems if problem.code not in SILENCEABLE]
    if not tasks and not problems:
        message = "select leaves no task" if unselected else "no task found"
        problems += [Problem("no-tasks", folder, message), *warnings]
    manifest = options.manifest or (f"{root}/{MANIFEST}" if root == folder else None)
    repeated = tuple(task for same in repeats.values() for task in same)
    return Source(folder, root, tasks, problems, warnings, unselected, manifest, repeated=repeated)


def _select(
    tasks: list[TaskSource], source: str, options: Options, problems: list[Problem]
) -> tuple[list[TaskSource], list[TaskSource]]:
    """Return the tasks that the dataset takes, each with its layers, and then the others."""
    if options.select is None and not options.shared:
        return tasks, []
    own, layers = Selection(options.select), [Selection(one.select) for one in options.shared]
    selected: list[TaskSource] = []
    others: list[TaskSource] = []
    for task in tasks:
        paths = task.paths(source)
        taken = tuple(at for at, layer in enumerate(layers) if layer.takes(task.id, paths))
        (selected if own.takes(task.id, paths) else others).append(task._replace(layers=taken))
    for problem in [problem for problem in problems if problem.task]:
        if not own.takes(problem.task, _paths_of(problem, source)):
            problems.remove(problem)
    for selection in (own, *layers):
        if unmatched := selection.unmatched():
            patterns = count(len(unmatched), "pattern")
            message = f"select has {patterns} that no task matches: {some(unmatched, 10)}"
            problems.append(Problem("unmatched-pattern", options.dodo, message))
    return selected, others


def narrowed(source: Source, selection: Selection) -> Source:
    """Keep only the tasks that match, and the problems that may hide one."""
    tasks = {
        id: task
        for id, task in source.tasks.items()
        if selection.takes(id, task.paths(source.folder))
    }
    repeated = {t.id for t in source.repeated if selection.takes(t.id, t.paths(source.folder))}
    problems = [
        problem
        for problem in source.problems
        if problem.task in repeated
        or selection.takes(problem.task, _paths_of(problem, source.folder))
    ]
    return source._replace(tasks=tasks, problems=problems, is_part=True)


def _paths_of(problem: Problem, source: str) -> list[str]:
    """Return the paths that a pattern with a / is matched with. A broken row may have no id."""
    path = os.path.dirname(problem.path)[len(source) + 1 :]
    return [path, os.path.join(path, problem.task)]


def clash(code: str, message: str, tasks: list[TaskSource], root: str) -> Problem:
    """Make one problem that names all of `tasks`."""
    places = [f"{relative(task.place[0], root)}:{task.place[1]}" for task in tasks]
    return tasks[-1].own(Problem(code, "", message, detail=f"used by {', '.join(places)}"))


def _tasks_in(folder: str, problems: list[Problem]) -> Iterator[TaskSource]:
    rows, config = f"{folder}/{ROWS_FILE}", config_in(folder) or "task.toml"
    if not has(rows):
        yield TaskSource(os.path.basename(folder), folder, config=config)
        return
    if not os.path.isfile(rows):
        raise refused("unreadable", rows, "it is not a regular file")
    unclaimed = _row_folders(f"{folder}/{ROW_FOLDERS}")
    for task_id, row in find_rows(rows, problems):
        yield TaskSource(task_id, folder, row, config, has_row_folder=task_id in unclaimed)
        unclaimed.discard(task_id)
    for name in unclaimed - {problem.task for problem in problems}:
        message = "no row has this folder's name as its task_id, so nothing in it is published"
        problems.append(Problem("orphan-row-folder", f"{folder}/{ROW_FOLDERS}/{name}", message))


def _row_folders(folder: str) -> set[str]:
    if os.path.islink(folder):
        raise refused("link", folder, "a symbolic link cannot be published")
    if not os.path.isdir(folder):
        return set()
    with os_errors("unreadable", folder), os.scandir(folder) as found:
        names = {entry.name for entry in found if not entry.is_file(follow_symlinks=False)}
    return {name for name in names if not name.startswith(".") and name != "__pycache__"}
