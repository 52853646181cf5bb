"""Choose the files that move from a dataset's tasks into a shared layer, and move them."""

import glob
import os
from collections import Counter
from collections.abc import Iterator
from stat import S_ISREG, S_IXUSR
from typing import NamedTuple

from ..base.diagnostics import count
from ..base.private import GitFiles
from ..base.problems import refused
from ..model.entries import Content, content_of, copies, file_digest
from ..model.layout import is_covered, rendered_name
from ..source.covered import covered
from ..source.discover import TaskSource
from .compare import build_digests, changed_by, fill_layer, remove_from_task
from .declare import Declared
from .edits import Edits
from .git import Repository

_MIN_COPIES = 3
_MAX_NAMES = 10
_NEVER_MOVED = {"task.toml", "task.template.toml", "task_data.json"}
"""These files make a folder a task, so they must stay in it."""


class Sharing(NamedTuple):
    """This is the plan for one dataset's layer."""

    dataset: Declared
    """The dataset names its layer if any file moves."""
    moves: dict[str, list[str]]
    """This maps each path of the layer to the task folders that lose their copy."""
    files: dict[str, Content]
    """This holds the content of each task folder before the move."""
    before: dict[str, str]
    """This holds a digest of what each task built before the move."""


def plan_sharing(
    root: str, dataset: Declared, layer: str, git: Repository, notes: list[str]
) -> Sharing:
    """Choose moves that change no task's build. This function writes nothing to the repo."""
    options = dataset.options(root)
    git.require_checked_out(options.source)
    source, before = build_digests(options)
    tasks: dict[str, list[TaskSource]] = {}
    for task in source.tasks.values():
        tasks.setdefault(task.folder, []).append(task)
    files = {folder: _files(same[0]) for folder, same in tasks.items()}
    copies_of = _identical_copies(files)
    kept: list[str] = []
    moves = _removable(copies_of, files, f"{root}/{layer}", git, kept)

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
    return Sharing(dataset, moves, files, before)


def _drift(copies_of: dict[str, list[str]], files: dict[str, Content]) -> Iterator[str]:
    """Yield a line for each path at which up to a quarter of the tasks differ from the rest."""
    for path, same in copies_of.items():
        _, usual_bytes = files[same[0]][path]
        odd = sorted(
            os.path.basename(folder) + (" (mode)" if files[folder][path][1] == usual_bytes else "")
            for folder in files.keys() - same
        )
        if odd and len(odd) <= len(files) // 4:
            more = f" and {len(odd) - _MAX_NAMES:,} more" if len(odd) > _MAX_NAMES else ""
            names = ", ".join(odd[:_MAX_NAMES]) + more
            yield f"  drift? {path} is the same in {len(same):,} tasks, and differs in {names}"


def _files(task: TaskSource) -> Content:
    listing = covered(task.folder, "template" if task.row else "task")
    content = content_of(copies(task.folder, listing))
    return {path: file for path, file in content.items() if S_ISREG(file[0]) and is_covered(path)}


def _identical_copies(files: dict[str, Content]) -> dict[str, list[str]]:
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
    """A shared instruction or solution would hide that a new task lacks its own."""
    parts = path.split("/")
    if parts[0] == "steps" and len(parts) > 2:
        parts = parts[2:]
    return (rendered_name(parts[0]) or parts[0]) in ("instruction.md", "solution")


def _removable(
    copies_of: dict[str, list[str]],
    files: dict[str, Content],
    layer: str,
    git: Repository,
    kept: list[str],
) -> dict[str, list[str]]:
    """Return the committed copies that a clone would get unchanged from the layer.

    For each copy that must stay, the reason is added to `kept`.
    """
    places = [f"{folder}/{path}" for path in copies_of for folder in (layer, *files)]
    ignored, attributes = git.ignored(places), git.content_attributes(places)

    def obstacle(folder: str, path: str, blob: str) -> str:
        name = os.path.basename(path)
        if name in (".gitignore", ".gitattributes"):
            return "git applies it to the folder that it is in"
        if rendered_name(name):
            return "a layer treats a .template file differently"
        if GitFiles().why_private(name):
            return "it would count as a private file in the layer, until git tracks it there"
        if f"{layer}/{path}" in ignored:
            return "git would ignore it in the layer"
        if f"{folder}/{path}" not in git.committed:
            return "it is not committed"
        if attributes.get(f"{folder}/{path}") != attributes.get(f"{layer}/{path}"):
            return "it would have other git attributes in the layer"
        if git.blobs[f"{folder}/{path}"] != blob:
            return "git would store other bytes in the layer, as when it converts line endings"
        if files[folder][path][0] & S_IXUSR and not git.records_modes:
            return "core.fileMode is off, so git would lose its executable bit"
        if not os.access(os.path.dirname(f"{folder}/{path}"), os.W_OK):
            return "its folder is read-only"
        return ""

    def clone_lacks(folder: str, path: str) -> bool:
        is_in_git = any(f"{folder}/{name}" in git.blobs for name in _NEVER_MOVED)
        return f"{folder}/{path}" in ignored or (is_in_git and f"{folder}/{path}" not in git.blobs)

    moves = {}
    for path, same in copies_of.items():
        blob = git.blob_at(f"{same[0]}/{path}", f"{layer}/{path}")
        obstacles = {folder: obstacle(folder, path, blob) for folder in same}
        free = [folder for folder in same if not obstacles[folder]]
        for reason, number in Counter(filter(None, obstacles.values())).items():
            kept.append(f"{path} in {count(number, 'task')}: {reason}")
        if free and any(clone_lacks(folder, path) for folder in files):
            kept.append(
                f"{path}: git does not track it in one task, so a clone would gain it there"
            )
        elif len(free) >= _MIN_COPIES:
            moves[path] = free
    return moves


def write_layer(root: str, sharing: Sharing, edits: Edits) -> None:
    with edits.creating(f"{root}/{sharing.dataset.layer}") as draft:
        fill_layer(draft, sharing.moves)


def remove_copies(root: str, sharing: Sharing, edits: Edits) -> None:
    """Remove the tasks' copies, and refuse if a task has changed since the plan was made."""
    for path, folders in sharing.moves.items():
        for folder in folders:
            if file_digest(f"{folder}/{path}") != sharing.files[folder][path][1]:
                message = "the file changed while harbor-init was running"
                raise refused("init-failed", f"{folder}/{path}", message)
            remove_from_task(folder, [path], edits.remove)
    source, after = build_digests(sharing.dataset.options(root))
    if after != sharing.before:
        raise refused("init-failed", source.folder, "the tasks no longer build as they did")
