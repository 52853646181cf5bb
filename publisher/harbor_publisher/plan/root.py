"""Checks of the tasks against each other, and the plan of the files at the output's root."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from stat import S_ISLNK, S_ISREG
from typing import NamedTuple

from ..base.names import is_file_name
from ..base.problems import Problem, collecting, raise_any, refused
from ..base.reading import lookup
from ..base.toml_edit import with_values
from ..images.mix_ups import mixed_up_files
from ..model import keys
from ..model.entries import FILE, Entries, Entry, content_of, hashed
from ..model.layout import MANIFEST, MARKER
from ..model.summary import Summary
from ..options import Options
from ..release.dataset import Release
from ..release.versions import is_releasing, lock_of
from ..source.discover import Source, TaskSource, clash
from ..source.reader import Reader
from .manifest import Manifest
from .other_manifests import listed_elsewhere
from .task import name_of

ONLY_GYM = "dataset.toml holds nothing but [gym], so the output has no manifest"


class Root(NamedTuple):
    """The root is all that the output has beside its tasks."""

    entries: Entries
    warnings: list[Problem]
    note: str | None
    manifest: Manifest | None
    release: Release | None
    """Only a dataset with a lock has a release."""


def plan_root(source: Source, built: Mapping[str, Summary], reader: Reader) -> Root:
    options = reader.options
    problems = [
        clash("duplicate-name", f"more than one task has the name {name}", same, source.root)
        for name, same in _repeats(source, lambda id: built[id].name if id in built else "")
    ]
    manifest = None
    with collecting(problems):
        manifest = read_manifest(source, options)
    entries = _root_files(source, options, manifest, problems)
    for name in {*entries, MANIFEST, MARKER} & source.tasks.keys():
        message = f"{name} is a task's id, and also a file at the output's root"
        problems.append(source.tasks[name].own(Problem("path-clash", "", message)))
    raise_any(problems)

    message = "ids differ only in case or Unicode form, so they are one folder on macOS"
    warnings = [clash("case-clash", message, same, source.root) for same in alike_ids(source)]
    warnings += source.warnings
    digests = {task.name: f"sha256:{task.hub_digest}" for task in built.values() if task.name}
    # A lock writes versions into the tasks, which changes every digest.
    sync = options.sync_digests or bool(options.lock)
    if manifest:
        if source.unselected and any(
            n not in digests for _, n, _ in manifest.entries("tasks", "name")
        ):
            manifest.drop_tasks(
                {name_of(task, reader) for task in source.unselected} - digests.keys()
            )
        elsewhere = partial(listed_elsewhere, source, manifest, options.base)
        released = lock_of(reader).highest if options.lock else {}
        warnings += manifest.lint(digests, sync, elsewhere, released)
    release = _versioned(manifest, entries, built, reader) if options.lock else None
    if manifest and manifest.published:
        message = "the task has no [task].name, so `harbor publish` fails for the whole dataset"
        for task in (source.tasks[id] for id, summary in built.items() if not summary.name):
            config = f"{task.folder}/{task.config}"
            warnings.append(Problem("unnamed-task", config, message, task=task.id))
        warnings += (source.tasks[one.task].own(one) for one in mixed_up_files(built))
        files = {name: f"sha256:{entry.sha256}" for name, entry in entries.items()}
        text = manifest.synced(digests, files) if sync else manifest.synced({}, {})
        entries[MANIFEST] = Entry(FILE, manifest.path, text.encode())
    elif options.sync_digests:
        message = "sync_digests is set, but there is no dataset.toml to write the digests into"
        warnings.append(Problem("no-manifest", options.dodo, message))
    note = ONLY_GYM if manifest and not manifest.published else None
    return Root(entries, warnings, note, manifest, release)


def _versioned(
    manifest: Manifest | None, files: Entries, built: Mapping[str, Summary], reader: Reader
) -> Release:
    """Work out the next release, and write the dataset's version into the manifest."""
    lock = lock_of(reader)
    key, kept = ("dataset", "version"), content_of(files)
    if not (manifest and manifest.published):
        return Release(lock, built, keys.locked_root(kept), (None, "", 1))
    text = with_values(manifest.text, {key: "0"}, manifest.path)
    root = keys.locked_manifest(kept, text, True, manifest.dropped)
    given = lookup(manifest.data, *key), manifest.path, manifest.line(*key)
    release = Release(lock, built, root, given)
    version = release.version if is_releasing(reader) else release.released_as
    manifest.text = with_values(manifest.text, {key: version}, manifest.path)
    return release


def read_manifest(source: Source, options: Options) -> Manifest | None:
    if source.manifest and os.path.lexists(source.manifest):
        return Manifest.read(source.manifest)
    if options.manifest:
        help = "write that file, or correct Dataset(manifest=...), which is relative to dodo.py"
        raise refused("bad-manifest", options.manifest, "the manifest does not exist", help=help)
    return None


def _root_files(
    source: Source, options: Options, manifest: Manifest | None, problems: list[Problem]
) -> Entries:
    wanted = [(source.root, name, "", 1) for name in options.extra_files]
    if manifest:
        beside = os.path.dirname(manifest.path)
        for at, name, _ in manifest.entries("files", "path"):
            home = beside if os.path.lexists(os.path.join(beside, name)) else source.root
            wanted.append((home, name, manifest.path, manifest.line("files", at)))
    entries: Entries = {}
    for home, name, named_in, line in wanted:
        with collecting(problems):
            entry = _root_file(home, name, named_in, line)
            entries |= hashed({name: entry})
    return entries


def alike_ids(source: Source) -> list[list[TaskSource]]:
    """Return the groups of tasks whose ids differ only in case or Unicode form."""
    return [same for _, same in _repeats(source, _folded)]


def _folded(task_id: str) -> str:
    if task_id.isascii():
        return task_id.lower()
    return unicodedata.normalize("NFD", task_id).casefold()


def _repeats(source: Source, key: Callable[[str], str]) -> Iterator[tuple[str, list[TaskSource]]]:
    """Group the tasks that have the same key, unless it is empty."""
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
    path = f"{root}/{name}"
    try:
        status = os.lstat(path)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        raise fault("is missing" if missing else f"cannot be read: {error.strerror}") from None
    if not S_ISREG(status.st_mode):
        raise fault("is a symbolic link" if S_ISLNK(status.st_mode) else "is not a regular file")
    return Entry(status.st_mode, path, None, status.st_size)
