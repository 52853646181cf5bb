"""The dataset as a whole: checks across tasks, and the files at the output's root."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from stat import S_ISLNK, S_ISREG
from typing import NamedTuple

from ..base.entries import FILE, Entries, Entry, content_of, hashed
from ..base.names import MANIFEST, MARKER, is_file_name, to_file_name, to_text
from ..base.problems import Problem, collecting, raise_any, refused
from ..base.values import Built
from ..options import Options
from ..source.discover import Source, TaskSource, clash
from .manifest import Manifest

ONLY_GYM = "dataset.toml holds nothing but [gym], so the output has no manifest"


class Root(NamedTuple):
    """The plan for the output's root."""

    entries: Entries
    warnings: list[Problem]
    note: str | None
    manifest: Manifest | None


def plan_root(source: Source, built: Mapping[str, Built], options: Options) -> Root:
    problems = [
        clash("duplicate-name", f"more than one task has the name {name}", same, source.root)
        for name, same in _repeats(source, lambda id: built[id].name if id in built else "")
    ]
    manifest = None
    if source.manifest and os.path.lexists(source.manifest):
        with collecting(problems):
            manifest = Manifest.read(source.manifest)
    wanted = [(name, "", 1) for name in options.extra_files]
    if manifest:
        listed = manifest.entries("files", "path")
        wanted += [(name, manifest.path, manifest.line("files", at)) for at, name, _ in listed]
    entries: Entries = {}
    for name, named_in, line in wanted:
        with collecting(problems):
            entry = _root_file(source.root, name, named_in, line)
            entries |= hashed({to_file_name(name): entry})
    for name in {*entries, MANIFEST, MARKER} & source.tasks.keys():
        message = f"{name} is a task's id, and also a file at the output's root"
        problems.append(source.tasks[name].own(Problem("path-clash", "", message)))
    raise_any(problems)

    message = "ids differ only in case or Unicode form, so they are one folder on macOS"
    warnings = [clash("case-clash", message, s, source.root) for s in alike_ids(source)]
    warnings += source.warnings
    if manifest:
        pins = {task.name: f"sha256:{task.hub_digest}" for task in built.values() if task.name}
        warnings += manifest.lint(pins, options.sync_digests)
    if manifest and manifest.published:
        message = "the task has no [task].name, so `harbor publish` fails for the whole dataset"
        for task_id in (task_id for task_id, task in built.items() if not task.name):
            config = f"{source.tasks[task_id].folder}/task.toml"
            warnings.append(Problem("unnamed-task", config, message, task=task_id))
        text = manifest.text
        if options.sync_digests:
            files = {to_text(n): f"sha256:{sha}" for n, (_, sha) in content_of(entries).items()}
            text = manifest.synced(pins, files)
        entries[MANIFEST] = Entry(FILE, manifest.path, text.encode())
    note = ONLY_GYM if manifest and not manifest.published else None
    return Root(entries, warnings, note, manifest)


def alike_ids(source: Source) -> list[list[TaskSource]]:
    """The groups of tasks whose ids differ only in case or Unicode form."""
    return [same for _, same in _repeats(source, _folded)]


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
