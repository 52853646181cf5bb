"""Which folders of a repo are datasets, and where each is to be published."""

import glob
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..base.diagnostics import count
from ..base.names import inside
from ..base.problems import Problem, collecting, raise_any, refused
from ..model.layout import MANIFEST, MARKER, is_leftover
from ..options import Options, SharedLayer
from ..pipeline import discover, name_of, open_reader
from ..plan.manifest import Manifest
from ..source.rows import ROWS_FILE
from ..source.search import has, is_task, search

_OLD_OUTPUT = ("/dist/",)
"""What the user's own scripts built there is no source."""
_README_OR_LICENCE = re.compile(r"README\.md|(LICEN[CS]E|COPYING|NOTICE)(-\w+)?(\.md|\.txt)?")


class Declared(NamedTuple):
    """One `Dataset` of dodo.py. Its paths are relative to the repo."""

    source: str
    output: str
    name: str
    exclude: tuple[str, ...] = ()
    sync_digests: bool = False
    extra_files: tuple[str, ...] = ()
    layer: str = ""
    select: tuple[str, ...] | None = None
    """Which tasks take the layer."""

    def options(self, root: str) -> Options:
        layers = [os.path.join(root, self.layer)] if self.layer else []
        return Options(
            source=os.path.normpath(f"{root}/{self.source}"),
            output=f"{root}/{self.output}",
            dodo=f"{root}/dodo.py",
            exclude=self.exclude,
            shared=tuple(SharedLayer(path, select=self.select) for path in layers),
            all_layers=tuple(layers),
        )


def found_sources(root: str, notes: list[str]) -> dict[str, list[str]]:
    """Return the folder of each dataset in `root`, with the subfolders that it is to exclude."""
    if is_task(root):
        return {root: []}
    problems: list[Problem] = []
    tasks = list(search(root, Options(root, "", exclude=_OLD_OUTPUT), problems))
    if not tasks:
        raise_any(problems)  # A folder that was meant to be a task shows that the repo is not new.
        return {}
    homes = {task: _home(task, root) for task in tasks}
    sources = {home for home in homes.values() if home}
    if certain := _certain_sources(sources, root):
        sources = certain
    elif sources:
        # Beside a dataset, a task that is alone in its folder is mostly a skeleton or a fixture.
        parents = [os.path.dirname(task) for task in tasks if not homes[task]]
        sources |= {parent for parent in parents if parents.count(parent) > 1}
    else:
        sources = {os.path.commonpath([os.path.dirname(task) for task in tasks])}
    for source in sorted(sources):
        if not _has_dataset_file(source) and _repeats_an_id(source):
            sources.remove(source)
            sources |= {os.path.dirname(task) for task in tasks if inside(task, source)}
    chosen = sorted(source for source in sources if not _holder_of(source, sources))
    excluded = {source: _beside_the_tasks(source, tasks) for source in chosen}
    adopted = {
        task
        for source in chosen
        for task in tasks
        if inside(task, source) and _top_folder(task, source) not in excluded[source]
    }
    notes += _left_out([task for task in tasks if task not in adopted], root)
    return excluded


def _certain_sources(sources: set[str], root: str) -> set[str]:
    """Return the datasets that a tasks/ or a manifest shows. Other folders may hold fixtures."""
    with_manifest = {source for source in sources if has(f"{source}/{MANIFEST}")}
    named_tasks = {source for source in sources if os.path.basename(source) == "tasks"}
    if f"{root}/tasks" in sources:
        return with_manifest | {f"{root}/tasks"}
    if with_manifest:
        return with_manifest | named_tasks
    # A tasks/ further down may itself hold the fixtures, so it does not displace datasets/*.
    return sources if named_tasks else set()


def _beside_the_tasks(source: str, tasks: list[str]) -> list[str]:
    """Return the folders of `source` that lie beside its real tasks, and may hold fixtures.

    The real tasks are in tasks/, and in each folder from which the manifest lists a task.
    """
    if is_task(source) or not _has_dataset_file(source):
        return []
    folders = {_top_folder(task, source) for task in tasks if inside(task, source)}
    real = folders & {"tasks"}
    for task in _listed_tasks(source):
        real.add(_top_folder(task, source))
        if os.path.dirname(task) == source:
            real |= {name for name in folders if is_task(f"{source}/{name}")}
    return sorted(folders - real) if real else []


def _listed_tasks(source: str) -> list[str]:
    """Return the folders of the tasks that the manifest in `source` lists."""
    manifest = _manifest_in(source)
    listed = {name for _, name, _ in manifest.entries("tasks", "name")} if manifest else set()
    if not listed:
        return []
    options = Options(source, "", exclude=_OLD_OUTPUT)
    found = discover(options)
    reader = open_reader(found, options)
    tasks = [*found.tasks.values(), *found.repeated]
    return [task.folder for task in tasks if name_of(task, reader) in listed]


def _top_folder(task: str, source: str) -> str:
    return os.path.relpath(task, source).partition("/")[0]


def _left_out(tasks: list[str], root: str) -> Iterator[str]:
    """Yield a line for each folder of tasks that no dataset takes."""
    by_parent: dict[str, list[str]] = {}
    for task in tasks:
        by_parent.setdefault(os.path.dirname(task), []).append(task)
    for parent, group in by_parent.items():
        folder = os.path.relpath(parent if len(group) > 1 else group[0], root)
        yield f"left out {folder} ({count(len(group), 'task')}): add a Dataset for it if it is one"


def _home(task: str, root: str) -> str | None:
    """The folder around a task that a file or a name shows to be a dataset's."""
    parts = os.path.relpath(task, root).split("/")
    above = [os.path.join(root, *parts[:length]) for length in range(len(parts))]
    for folder in above:
        if _has_dataset_file(folder):
            return folder
    if has(f"{task}/{ROWS_FILE}") and has(f"{task}/{MANIFEST}"):
        return task
    for folder in above[1:]:
        parent, name = os.path.split(folder)
        if name == "tasks" or os.path.basename(parent) == "datasets":
            return folder
    return None


def _has_dataset_file(folder: str) -> bool:
    return any(has(f"{folder}/{name}") for name in (MANIFEST, "verifier.py", "task_data.py"))


def _repeats_an_id(source: str) -> bool:
    problems = discover(Options(source, "", exclude=_OLD_OUTPUT)).problems
    return any(problem.code == "duplicate-id" for problem in problems)


def _holder_of(folder: str, others: set[str]) -> str | None:
    return next((other for other in others - {folder} if inside(folder, other)), None)


def named_sources(root: str, arguments: Sequence[str], notes: list[str]) -> dict[str, list[str]]:
    """Those of the user's folders that hold tasks. A shell's `*` also gives others."""
    folders = {os.path.realpath(os.path.join(root, argument)) for argument in arguments}
    sources: dict[str, list[str]] = {}
    for folder in sorted(folders):
        if not os.path.exists(folder):
            raise refused("init-failed", folder, "the folder does not exist")
        if not inside(folder, root):
            cure = "run `doit harbor-init` in a folder that holds it"
            raise refused("init-failed", folder, "the folder is outside this one", help=cure)
        if holder := _holder_of(folder, folders):
            message = f"the folder lies in {os.path.relpath(holder, root)}, which is named too"
            raise refused("init-failed", folder, message)
        if is_task(folder) or any(search(folder, Options(folder, ""), [])):
            sources[folder] = []
        else:
            notes.append(f"left out {os.path.relpath(folder, root)}: it holds no task")
    if not sources:
        cure = "name a folder of tasks, or name none to have them found or a first one written"
        raise refused("init-failed", min(folders), "the folder holds no task", help=cure)
    return sources


def declare(root: str, sources: Mapping[str, list[str]]) -> list[Declared]:
    """Each source with a name and an output of its own."""
    dist = free_name("dist", lambda name: not _holds_only_outputs(f"{root}/{name}"))
    paths = [os.path.relpath(source, root) for source in sources]
    last_parts = [os.path.basename(path) for path in paths]
    datasets: list[Declared] = []
    for source, path, last in zip(sources, paths, last_parts, strict=True):
        words = re.findall(r"\w[\w.-]*", last if last_parts.count(last) == 1 else path)
        name = free_name("-".join(words) or "dataset", lambda n: n in [d.name for d in datasets])
        output = f"{dist}/{name if len(paths) > 1 else 'harbor'}"
        exclude = tuple(f"/{glob.escape(folder)}/" for folder in sources[source])
        if path == "." and dist != "dist":
            exclude += _OLD_OUTPUT
        dataset = Declared(path, output, name, exclude)
        if _has_own_files(source):
            # Without sync_digests, the first edit of a task makes the manifest stale.
            sync_digests = _manifest_in(source) is not None
            extra_files = _readme_and_licences(source)
            dataset = dataset._replace(sync_digests=sync_digests, extra_files=extra_files)
        datasets.append(dataset)
    return datasets


def free_name(name: str, is_taken: Callable[[str], bool]) -> str:
    numbered = (f"{name}-harbor-{number}" for number in itertools.count(2))
    names = itertools.chain([name, f"{name}-harbor"], numbered)
    return next(itertools.filterfalse(is_taken, names))


def _holds_only_outputs(folder: str) -> bool:
    if not os.path.isdir(folder) or os.path.islink(folder):
        return not os.path.lexists(folder)
    names = [name for name in os.listdir(folder) if not is_leftover(name)]
    return all(name.endswith(".publish") or has(f"{folder}/{name}/{MARKER}") for name in names)


def _has_own_files(source: str) -> bool:
    """A source that is a single task has no dataset's files: its README is the task's."""
    return os.path.isdir(source) and (not is_task(source) or has(f"{source}/{ROWS_FILE}"))


def _manifest_in(source: str) -> Manifest | None:
    """Return the manifest that a publish would write. A broken one is for the publish to report."""
    with collecting([]):
        manifest = Manifest.read(f"{source}/{MANIFEST}")
        return manifest if manifest.published else None
    return None


def _readme_and_licences(source: str) -> tuple[str, ...]:
    with os.scandir(source) as entries:
        files = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
    return tuple(sorted(filter(_README_OR_LICENCE.fullmatch, files)))
