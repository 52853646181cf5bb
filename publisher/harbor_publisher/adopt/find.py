"""Which folders of a repo are datasets, and where each is to be published."""

import itertools
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base.names import inside
from ..base.problems import Problem, raise_any, refused
from ..model.layout import MANIFEST, MARKER, is_leftover
from ..options import Options, SharedLayer
from ..pipeline import discover
from ..source.rows import ROWS_FILE
from ..source.search import has, is_task, search

_OLD_OUTPUT = ("/dist/",)
"""What the user's own scripts built there is no source."""


class Declared(NamedTuple):
    """One `Dataset` of dodo.py. Its paths are relative to the repo."""

    source: str
    output: str
    name: str
    exclude: tuple[str, ...] = ()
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


def found_sources(root: str, notes: list[str]) -> list[str]:
    """The folders of the datasets in `root`."""
    if is_task(root):
        return [root]
    problems: list[Problem] = []
    tasks = list(search(root, Options(root, "", exclude=_OLD_OUTPUT), problems))
    if not tasks:
        raise_any(problems)  # A folder that was meant to be a task shows that the repo is not new.
        return []
    homes = {task: _home(task, root) for task in tasks}
    sources = {home for home in homes.values() if home}
    strays = [task for task in tasks if not homes[task]]
    if sources:
        # Beside a dataset, a task that is alone in its folder is mostly a skeleton or a fixture.
        parents = [os.path.dirname(task) for task in strays]
        sources |= {parent for parent in parents if parents.count(parent) > 1}
    else:
        sources = {os.path.commonpath([os.path.dirname(task) for task in tasks])}
    for source in sorted(sources):
        if not _has_dataset_file(source) and _repeats_an_id(source):
            sources.remove(source)
            sources |= {os.path.dirname(task) for task in tasks if inside(task, source)}
    chosen = sorted(source for source in sources if not _holder_of(source, sources))
    for task in tasks:
        if not any(inside(task, source) for source in chosen):
            notes.append(f"left out {os.path.relpath(task, root)}: it lies in no dataset's folder")
    return chosen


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


def named_sources(root: str, arguments: Sequence[str], notes: list[str]) -> list[str]:
    """Those of the user's folders that hold tasks. A shell's `*` also gives others."""
    folders = {os.path.realpath(os.path.join(root, argument)) for argument in arguments}
    sources = []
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
            sources.append(folder)
        else:
            notes.append(f"left out {os.path.relpath(folder, root)}: it holds no task")
    if not sources:
        cure = "name a folder of tasks, or name none to have them found or a first one written"
        raise refused("init-failed", min(folders), "the folder holds no task", help=cure)
    return sources


def declare(root: str, sources: Sequence[str]) -> list[Declared]:
    """Each source with a name and an output of its own."""
    dist = free_name("dist", lambda name: not _holds_only_outputs(f"{root}/{name}"))
    paths = [os.path.relpath(source, root) for source in sources]
    last_parts = [os.path.basename(path) for path in paths]
    datasets: list[Declared] = []
    for path, last in zip(paths, last_parts, strict=True):
        words = re.findall(r"\w[\w.-]*", last if last_parts.count(last) == 1 else path)
        name = free_name("-".join(words) or "dataset", lambda n: n in [d.name for d in datasets])
        output = f"{dist}/{name if len(paths) > 1 else 'harbor'}"
        exclude = _OLD_OUTPUT if path == "." and dist != "dist" else ()
        datasets.append(Declared(path, output, name, exclude))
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
