"""Choose the files that move from a dataset's tasks into a shared layer."""

import glob
import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..base.diagnostics import count, some
from ..model.layout import is_covered, rendered_name, without_step
from ..source.covered import covered
from ..source.discover import TaskSource
from .compare import build_digests, changed_by, parents
from .declare import Declared
from .git import Index

_MIN_COPIES = 3
_NEVER_MOVED = {"task.toml", "task.template.toml", "task_data.json"}
"""The files that make a folder a task, and so must stay in it."""

_Files = dict[str, tuple[str, str, int]]
"""A task's tracked files, each with its object id, and its mode in git and on disk."""


class Sharing(NamedTuple):
    """The plan for one dataset's layer."""

    dataset: Declared
    """The dataset, which names its layer if any file moves."""
    moves: dict[str, list[str]]
    """Each path of the layer, with the task folders that lose their copy."""
    before: dict[str, str]
    """A digest of what each task built before the move."""


def plan_sharing(
    root: str, dataset: Declared, layer: str, index: Index, notes: list[str]
) -> Sharing:
    """Choose moves that change no task's build, and write nothing to the repo."""
    options = dataset.options(root)
    source, before = build_digests(options)
    tasks: dict[str, list[TaskSource]] = {}
    for task in source.tasks.values():
        tasks.setdefault(task.folder, []).append(task)
    configs = [f"{folder}/{same[0].config}" for folder, same in tasks.items()]
    index.require_committed(source.folder, configs, but=[options.dodo, f"{root}/.gitignore"])
    files = {folder: _files(same[0], index) for folder, same in tasks.items()}
    copies_of = _identical_copies(files)
    kept: list[str] = []
    moves = _movable(copies_of, f"{root}/{layer}", index, kept)

    with_layer = dict(tasks)
    while moves and (changed := changed_by(moves, with_layer, source, options, before)):
        for folder in sorted(changed):
            del with_layer[folder]
            kept.append(f"all of {os.path.relpath(folder, root)}: a layer would change its build")
        moves = {path: [one for one in same if one in with_layer] for path, same in moves.items()}
        moves = {path: same for path, same in moves.items() if len(same) >= _MIN_COPIES}

    if moves:
        others = [os.path.relpath(one, source.folder) for one in tasks if one not in with_layer]
        select = tuple(f"!/{glob.escape(path)}" for path in others)
        dataset = dataset._replace(layer=layer, select=select or None)
        total = sum(map(len, moves.values()))
        notes.append(
            f"{dataset.name}: {total:,} copies became {count(len(moves), 'file')} in {layer}/"
        )
        notes += [
            f"  {path}: {len(same):,} of {len(files):,} tasks" for path, same in moves.items()
        ]
    else:
        notes.append(f"{dataset.name}: nothing to share")
    notes += [f"  kept {text}" for text in kept]
    notes += _drift(copies_of, files)
    return Sharing(dataset, moves, before)


def _drift(copies_of: dict[str, list[str]], files: dict[str, _Files]) -> Iterator[str]:
    """Yield a line for each path at which up to a quarter of the tasks differ from the rest."""
    for path, same in copies_of.items():
        blob = files[same[0]][path][0]
        odd = sorted(
            os.path.basename(folder) + (" (mode)" if files[folder][path][0] == blob else "")
            for folder in files.keys() - same
        )
        if odd and len(odd) <= len(files) // 4:
            names = some(odd, 10)
            yield f"  drift? {path} is the same in {len(same):,} tasks, and differs in {names}"


def _files(task: TaskSource, index: Index) -> _Files:
    return {
        path: (*entry, status.st_mode)
        for path, status in covered(task.folder, "template" if task.row else "task").items()
        if (entry := index.entries.get(f"{task.folder}/{path}")) and is_covered(path)
    }


def _identical_copies(files: dict[str, _Files]) -> dict[str, list[str]]:
    """Map each path that all folders have to the majority whose bytes and mode are the same."""
    copies_of = {}
    for path in sorted(set.intersection(*map(set, files.values())) - _NEVER_MOVED):
        if _is_instruction_or_solution(path):
            continue
        [(commonest, number)] = Counter(one[path] for one in files.values()).most_common(1)
        if number >= _MIN_COPIES and number > len(files) / 2:
            copies_of[path] = [folder for folder in files if files[folder][path] == commonest]
    return copies_of


def _is_instruction_or_solution(path: str) -> bool:
    """Tell whether sharing this file would hide that a new task lacks its own."""
    top = without_step(path).partition("/")[0]
    return (rendered_name(top) or top) in ("instruction.md", "solution")


def _movable(
    copies_of: dict[str, list[str]], layer: str, index: Index, kept: list[str]
) -> dict[str, list[str]]:
    """Return the copies that a clone would get unchanged from the layer. `kept` gets the rest."""
    moves, linked = {}, index.link_targets()
    for path, same in copies_of.items():
        in_layer, *in_tasks = index.content_attributes(path, [layer, *same])
        obstacles = {
            folder: _obstacle(folder, path, attributes == in_layer, linked)
            for folder, attributes in zip(same, in_tasks, strict=True)
        }
        for reason, number in Counter(filter(None, obstacles.values())).items():
            kept.append(f"{path} in {count(number, 'task')}: {reason}")
        if len(free := [folder for folder in same if not obstacles[folder]]) >= _MIN_COPIES:
            moves[path] = free
    return moves


def _obstacle(folder: str, path: str, keeps_attributes: bool, linked: set[str]) -> str:
    name = os.path.basename(path)
    if name in (".gitignore", ".gitattributes"):
        return "git applies it to the folder that it is in"
    if rendered_name(name):
        return "a layer treats a .template file differently"
    if not keeps_attributes:
        return "it would have other git attributes in the layer"
    if not all(os.access(f"{folder}/{parent}", os.W_OK) for parent in [*parents(path), "."]):
        return "its folder is read-only"
    if linked & {folder, *(f"{folder}/{part}" for part in [*parents(path), path])}:
        return "a symbolic link leads to it"
    return ""
