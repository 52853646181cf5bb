"""Compare what each task builds with and without a layer."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping

from ..base.problems import Problem, Refused, collecting, raise_any
from ..model.entries import content_of
from ..model.keys import key_of
from ..model.layout import ROOT_FOLDERS, is_leftover
from ..options import Options, SharedLayer
from ..pipeline import discover, open_reader
from ..pipeline.task import read_task
from ..source.discover import Source, TaskSource
from ..source.reader import Reader
from ..source.rows import ROW_FOLDERS


def build_digests(options: Options) -> tuple[Source, dict[str, str]]:
    """Return the tasks, and a digest of what each one builds. A broken task raises `Refused`."""
    source = discover(options)
    reader = open_reader(source, options)
    problems, digests = list(source.problems), {}
    for task in source.tasks.values():
        task_problems: list[Problem] = []
        with collecting(task_problems):
            digests[task.id] = _digest(reader, task)
        problems += map(task.own, task_problems)
    raise_any(problems)
    return source, digests


def _digest(reader: Reader, task: TaskSource) -> str:
    """Hash the task's planned paths, bytes and modes, its wrong answers and its fields."""
    plan, _ = read_task(reader, task)
    wrong = [(name, sorted(content_of(files).items())) for name, files in plan.wrong.items()]
    return key_of(sorted(content_of(plan.entries).items()), sorted(wrong), plan.fields)


def changed_by(
    moves: Mapping[str, list[str]],
    tasks_by_folder: Mapping[str, list[TaskSource]],
    source: Source,
    options: Options,
    before: Mapping[str, str],
) -> set[str]:
    """Return the folders whose tasks would build differently with the layer.

    `moves` maps each path of the layer to the folders that lose their copy. The move is tried on a
    scratch copy of each folder, so the repo does not change.
    """
    changed = set()
    with tempfile.TemporaryDirectory() as scratch:
        layer = f"{scratch}/layer"
        fill_layer(layer, moves)
        options = options._replace(shared=(SharedLayer(layer),))
        reader = open_reader(source, options)
        for number, (folder, tasks) in enumerate(tasks_by_folder.items()):
            copy = f"{scratch}/{number}"
            _copy_task(folder, copy)
            _remove(copy, [path for path in moves if folder in moves[path]])
            try:
                for task in tasks:
                    if _digest(reader, task._replace(folder=copy, layers=(0,))) != before[task.id]:
                        changed.add(folder)
            except Refused:
                changed.add(folder)
            shutil.rmtree(copy, ignore_errors=True)
    return changed


def fill_layer(layer: str, moves: Mapping[str, list[str]]) -> None:
    """Copy each path, and the modes of its folders, from the first task that loses it."""
    for path, folders in moves.items():
        os.makedirs(os.path.dirname(f"{layer}/{path}"), exist_ok=True)
        shutil.copy(f"{folders[0]}/{path}", f"{layer}/{path}")
        for parent in parents(path):
            shutil.copymode(f"{folders[0]}/{parent}", f"{layer}/{parent}")


def _remove(folder: str, paths: list[str]) -> None:
    """Remove files from a task, and the folders that this empties, as `git rm` does."""
    for path in paths:
        os.unlink(f"{folder}/{path}")
        for parent in parents(path):
            if not os.listdir(f"{folder}/{parent}"):
                os.rmdir(f"{folder}/{parent}")


def parents(path: str) -> Iterable[str]:
    """Yield the folders above a relative path, the innermost first."""
    while path := os.path.dirname(path):
        yield path


def _copy_task(folder: str, copy: str) -> None:
    """Copy a task without its caches, which a clone lacks, or the folders that no build reads."""

    def skipped(parent: str, names: list[str]) -> list[str]:
        if parent != folder:
            return [name for name in names if is_leftover(name)]
        unread = set(names) - ROOT_FOLDERS - {ROW_FOLDERS}
        return [name for name in unread if not os.path.isfile(f"{folder}/{name}")]

    shutil.copytree(folder, copy, ignore=skipped)
