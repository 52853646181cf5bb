"""Which copies of a dataset's tasks move into a layer."""

import glob
import os
from collections import Counter
from collections.abc import Iterator
from stat import S_ISREG, S_IXUSR
from typing import NamedTuple

from ..base.diagnostics import count
from ..base.problems import refused
from ..model.entries import Content, content_of, copies, file_digest
from ..model.layout import is_covered, rendered_name
from ..source.covered import covered
from ..source.discover import TaskSource
from .edits import Edits
from .find import Declared
from .git import Repository
from .proof import builds, changed_by, fill_layer, strip

_FEWEST_ALIKE = 3
_MOST_NAMED = 10
_NEVER_MOVED = {"task.toml", "task.template.toml", "task_data.json"}
"""These make a folder a task."""


class Sharing(NamedTuple):
    dataset: Declared
    """With its layer, if anything moves."""
    moves: dict[str, list[str]]
    """Each path of the layer, with the task folders that give up their copy."""
    files: dict[str, Content]
    """Of each task folder, as it was."""
    before: dict[str, str]
    """What each task built."""


def plan_sharing(
    root: str, dataset: Declared, layer: str, git: Repository, notes: list[str]
) -> Sharing:
    """Choose the moves, and prove them. This changes nothing."""
    options = dataset.options(root)
    git.require_checked_out(options.source)
    source, before = builds(options)
    tasks: dict[str, list[TaskSource]] = {}
    for task in source.tasks.values():
        tasks.setdefault(task.folder, []).append(task)
    files = {folder: _files(same[0]) for folder, same in tasks.items()}
    alike = _alike(files)
    kept: list[str] = []
    moves = _removable(alike, files, f"{root}/{layer}", git, kept)

    takers = dict(tasks)
    while moves and (changed := changed_by(moves, takers, source, options, before)):
        for folder in sorted(changed):
            del takers[folder]
            kept.append(f"all of {os.path.relpath(folder, root)}: a layer would change its build")
        moves = {path: [one for one in same if one in takers] for path, same in moves.items()}
        moves = {path: same for path, same in moves.items() if len(same) >= _FEWEST_ALIKE}

    if moves:
        others = [os.path.relpath(one, source.folder) for one in tasks if one not in takers]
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
    notes += _drift(alike, files)
    return Sharing(dataset, moves, files, before)


def _drift(alike: dict[str, list[str]], files: dict[str, Content]) -> Iterator[str]:
    """A line for each path at which up to a quarter of the tasks differ from the rest."""
    for path, same in alike.items():
        _, usual_bytes = files[same[0]][path]
        odd = sorted(
            os.path.basename(folder) + (" (mode)" if files[folder][path][1] == usual_bytes else "")
            for folder in files.keys() - same
        )
        if odd and len(odd) <= len(files) // 4:
            more = f" and {len(odd) - _MOST_NAMED:,} more" if len(odd) > _MOST_NAMED else ""
            names = ", ".join(odd[:_MOST_NAMED]) + more
            yield f"  drift? {path} is alike in {len(same):,} tasks, and differs in {names}"


def _files(task: TaskSource) -> Content:
    listing = covered(task.folder, "template" if task.row else "task")
    content = content_of(copies(task.folder, listing))
    return {path: file for path, file in content.items() if S_ISREG(file[0]) and is_covered(path)}


def _alike(files: dict[str, Content]) -> dict[str, list[str]]:
    """Each path that all folders have, with the majority that has the same bytes and mode."""
    alike = {}
    for path in sorted(set.intersection(*map(set, files.values())) - _NEVER_MOVED):
        if _is_instruction_or_solution(path):
            continue
        [(commonest, number)] = Counter(one[path] for one in files.values()).most_common(1)
        if number >= _FEWEST_ALIKE and number > len(files) / 2:
            alike[path] = [folder for folder in files if files[folder][path] == commonest]
    return alike


def _is_instruction_or_solution(path: str) -> bool:
    """A shared instruction or solution would hide that a new task lacks its own."""
    parts = path.split("/")
    if parts[0] == "steps" and len(parts) > 2:
        parts = parts[2:]
    return (rendered_name(parts[0]) or parts[0]) in ("instruction.md", "solution")


def _removable(
    alike: dict[str, list[str]],
    files: dict[str, Content],
    layer: str,
    git: Repository,
    kept: list[str],
) -> dict[str, list[str]]:
    """The copies that git has, and would give back the same from the layer, in any clone."""
    places = [f"{folder}/{path}" for path in alike for folder in (layer, *files)]
    ignored, attributes = git.ignored(places), git.content_attributes(places)

    def obstacle(folder: str, path: str, blob: str) -> str:
        name = os.path.basename(path)
        if name in (".gitignore", ".gitattributes"):
            return "git reads it where it is"
        if rendered_name(name):
            return "a layer treats a .template file differently"
        if f"{layer}/{path}" in ignored:
            return "git would ignore it in the layer"
        if f"{folder}/{path}" not in git.committed:
            return "not committed"
        if attributes.get(f"{folder}/{path}") != attributes.get(f"{layer}/{path}"):
            return "it would have other git attributes in the layer"
        if git.blobs[f"{folder}/{path}"] != blob:
            return "git would store other bytes in the layer, as when it converts line endings"
        if files[folder][path][0] & S_IXUSR and not git.records_modes:
            return "core.fileMode is off, so git would lose its executable bit"
        if not os.access(os.path.dirname(f"{folder}/{path}"), os.W_OK):
            return "its folder is read-only"
        return ""

    moves = {}
    for path, same in alike.items():
        blob = git.blob_at(f"{same[0]}/{path}", f"{layer}/{path}")
        obstacles = {folder: obstacle(folder, path, blob) for folder in same}
        free = [folder for folder in same if not obstacles[folder]]
        for reason, number in Counter(filter(None, obstacles.values())).items():
            kept.append(f"{path} in {count(number, 'task')}: {reason}")
        if free and any(f"{folder}/{path}" in ignored for folder in files):
            kept.append(f"{path}: git ignores it in some task, which in a clone would gain it")
        elif len(free) >= _FEWEST_ALIKE:
            moves[path] = free
    return moves


def write_layer(root: str, sharing: Sharing, edits: Edits) -> None:
    with edits.creating(f"{root}/{sharing.dataset.layer}") as draft:
        fill_layer(draft, sharing.moves)


def remove_copies(root: str, sharing: Sharing, edits: Edits) -> None:
    """Refuses if anything has changed since the proof."""
    for path, folders in sharing.moves.items():
        for folder in folders:
            if file_digest(f"{folder}/{path}") != sharing.files[folder][path][1]:
                raise refused("init-failed", f"{folder}/{path}", "the file changed meanwhile")
            strip(folder, [path], edits.remove)
    source, after = builds(sharing.dataset.options(root))
    if after != sharing.before:
        raise refused("init-failed", source.folder, "the tasks no longer build as they did")
