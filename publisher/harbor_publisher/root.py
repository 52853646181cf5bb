"""The dataset as a whole: checks across tasks, and the files at the output's root."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from stat import S_ISLNK, S_ISREG
from typing import NamedTuple

from .builder import Built
from .discover import MANIFEST, Source, TaskSource, clash
from .harbor_check import Harbor
from .manifest import Manifest
from .names import is_file_name, to_file_name, to_text
from .output import MARKER, Output, marker
from .plan import FILE, Entries, Entry, content_of
from .problems import Problem, collecting, raise_any, refused
from .work_folder import folds

ONLY_GYM = "dataset.toml holds nothing but [gym], so the output has no manifest"


class Root(NamedTuple):
    """The plan for the output's root."""

    entries: Entries
    warnings: list[Problem]
    note: str | None
    manifest: Manifest | None


def plan_root(
    source: Source,
    built: Mapping[str, Built],
    extra_files: Sequence[str] = (),
    sync_digests: bool = False,
) -> Root:
    problems = [
        clash("duplicate-name", f"more than one task has the name {name}", same, source.root)
        for name, same in _repeats(source, lambda id: built[id].name if id in built else "")
    ]
    manifest = None
    if source.manifest and os.path.lexists(source.manifest):
        with collecting(problems):
            manifest = Manifest.read(source.manifest)
    wanted = [(name, "", 1) for name in extra_files]
    if manifest:
        listed = manifest.entries("files", "path")
        wanted += [(name, manifest.path, manifest.line("files", at)) for at, name, _ in listed]
    entries: Entries = {}
    for name, named_in, line in wanted:
        with collecting(problems):
            entry = _root_file(source.root, name, named_in, line)
            entries[to_file_name(name)] = entry
    for name in {*entries, MANIFEST, MARKER} & source.tasks.keys():
        message = f"{name} is a task's id, and also a file at the output's root"
        problems.append(source.tasks[name].own(Problem("path-clash", "", message)))
    raise_any(problems)

    message = "ids differ only in case or Unicode form, so they are one folder on macOS"
    warnings = [clash("case-clash", message, s, source.root) for _, s in _repeats(source, _folded)]
    if manifest:
        pins = {task.name: f"sha256:{task.hub_digest}" for task in built.values() if task.name}
        warnings += manifest.lint(pins, sync_digests)
    if manifest and manifest.published:
        message = "the task has no [task].name, so it is not in the hub's dataset"
        for task_id in (task_id for task_id, task in built.items() if not task.name):
            config = f"{source.tasks[task_id].folder}/task.toml"
            warnings.append(Problem("unnamed-task", config, message, task=task_id))
        text = manifest.text
        if sync_digests:
            files = {to_text(n): f"sha256:{sha}" for n, (_, sha) in content_of(entries).items()}
            text = manifest.synced(pins, files)
        entries[MANIFEST] = Entry(FILE, manifest.path, text.encode())
    entries[MARKER] = marker([*source.tasks, *entries])
    note = ONLY_GYM if manifest and not manifest.published else None
    return Root(entries, warnings, note, manifest)


def task_warnings(source: Source, built: Mapping[str, Built]) -> list[Problem]:
    return [source.tasks[id].own(found) for id, task in built.items() for found in task.warnings]


def check_manifest(harbor: Harbor, root: Root) -> None:
    """Refuse the published manifest if Harbor does not read it."""
    if root.manifest and MANIFEST in root.entries:
        data = root.entries[MANIFEST].data or b""
        if complaint := harbor.check_manifest(data.decode()):
            line = root.manifest.line(*complaint.key)
            raise refused("harbor-refused", root.manifest.path, complaint.message, line)


def check_folding(source: Source, output: Output) -> None:
    """Refuse ids that would be one folder in this output."""
    message = "ids differ only in case or Unicode form, which the output's file system folds"
    raise_any(
        [
            clash("duplicate-id", message, same, source.root)
            for _, same in _repeats(source, _folded)
            if any(folds(output, a.id, b.id) for a in same for b in same if a.id < b.id)
        ]
    )


def _folded(task_id: str) -> str:
    if task_id.isascii():
        return task_id.lower()
    return unicodedata.normalize("NFD", to_text(task_id)).casefold()


def _repeats(source: Source, key: Callable[[str], str]) -> Iterator[tuple[str, list[TaskSource]]]:
    """The tasks that share a non-empty key."""
    first: dict[str, TaskSource] = {}
    same: dict[str, list[TaskSource]] = {}
    for task in source.tasks.values():
        if (value := key(task.id)) and first.setdefault(value, task) is not task:
            same.setdefault(value, [first[value]]).append(task)
    return iter(same.items())


def _root_file(root: str, name: str, named_in: str, line: int) -> Entry:
    def fault(cause: str) -> Exception:
        by = "[[files]]" if named_in else "extra_files"
        return refused("bad-root-file", named_in or root, f"{by} names {name}, which {cause}", line)

    if not is_file_name(name):
        raise fault("is not one file name")
    if name in (MANIFEST, MARKER, "task.toml"):
        raise fault("has a meaning of its own in an output")
    path = f"{root}/{to_file_name(name)}"
    try:
        status = os.lstat(path)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        raise fault("is missing" if missing else f"cannot be read: {error.strerror}") from None
    if not S_ISREG(status.st_mode):
        raise fault("is a symbolic link" if S_ISLNK(status.st_mode) else "is not a regular file")
    return Entry(status.st_mode, path, None, status.st_size)
