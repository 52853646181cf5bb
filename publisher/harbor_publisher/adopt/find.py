"""Find the folders of a repo that are datasets."""

import os
from collections.abc import Iterator, Sequence

from ..base.diagnostics import count
from ..base.names import inside
from ..base.problems import Problem, Refused, raise_any, refused
from ..model.layout import MANIFEST
from ..options import Options
from ..pipeline import discover, name_of, open_reader
from ..source.rows import ROWS_FILE
from ..source.search import has, is_task, search
from .declare import OLD_OUTPUT, manifest_in
from .needs import are_generated
from .texts import generator_task


def find_sources(root: str, notes: list[str]) -> dict[str, list[str]]:
    """Return the folder of each dataset in `root`, with the subfolders that it is to exclude."""
    if is_task(root):
        return {root: []}
    problems: list[Problem] = []
    tasks = list(search(root, Options(root, "", exclude=OLD_OUTPUT), problems))
    if not tasks:
        raise_any(problems)  # A folder that was meant to be a task shows that the repo is not new.
        notes += _left_out(list(search(root, Options(root, ""), [])), root)
        return {}
    folder_of = {task: _dataset_folder(task, root) for task in tasks}
    sources = {folder for folder in folder_of.values() if folder}
    if _awaits_its_first_task(f"{root}/tasks") and not any(map(_has_own_tasks, sources)):
        notes += _left_out(tasks, root)
        return {}
    if certain := _certain_sources(sources, root):
        sources = certain
    elif sources:
        # Beside a dataset, a task that is alone in its folder is usually a skeleton or a fixture.
        parents = [os.path.dirname(task) for task in tasks if not folder_of[task]]
        sources |= {parent for parent in parents if parents.count(parent) > 1}
    else:
        sources = {os.path.commonpath([os.path.dirname(task) for task in tasks])}
    for source in sorted(sources):
        if not _has_dataset_file(source) and _repeats_an_id(source):
            sources.remove(source)
            sources |= {os.path.dirname(task) for task in tasks if inside(task, source)}
    chosen = sorted(source for source in sources if not _enclosing(source, sources))
    excluded = {source: _beside_the_tasks(source, tasks) for source in chosen}
    adopted = {
        task
        for source in chosen
        for task in tasks
        if inside(task, source) and _top_folder(task, source) not in excluded[source]
    }
    notes += _left_out([task for task in tasks if task not in adopted], root)
    return excluded


def _awaits_its_first_task(folder: str) -> bool:
    """Tell whether a folder is empty but for files such as .gitkeep and README.md."""
    if not os.path.isdir(folder):
        return False
    return all(name.startswith((".", "README")) for name in os.listdir(folder))


def _has_own_tasks(source: str) -> bool:
    """Tell whether a manifest shows that the tasks in `source` are no fixtures."""
    if _awaits_its_first_task(f"{source}/tasks"):
        return bool(_listed_tasks(source))
    return has(f"{source}/{MANIFEST}")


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
    manifest = manifest_in(source)
    listed = {name for _, name, _ in manifest.entries("tasks", "name")} if manifest else set()
    if not listed:
        return []
    options = Options(source, "", exclude=OLD_OUTPUT)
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
        number = count(len(group), "task")
        yield f"left out {folder} ({number}): to publish it, add a Dataset to dodo.py"


def _dataset_folder(task: str, root: str) -> str | None:
    """Return the folder around a task whose name or files show that it is a dataset."""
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
    problems = discover(Options(source, "", exclude=OLD_OUTPUT)).problems
    return any(problem.code == "duplicate-id" for problem in problems)


def _enclosing(folder: str, others: set[str]) -> str | None:
    return next((other for other in others - {folder} if inside(folder, other)), None)


def named_sources(root: str, arguments: Sequence[str], notes: list[str]) -> dict[str, list[str]]:
    """Return the named folders that hold tasks. A shell's `*` may have named others too."""
    folders = {os.path.realpath(os.path.join(root, argument)) for argument in arguments}
    sources: dict[str, list[str]] = {}
    for folder in sorted(folders):
        if not os.path.exists(folder):
            refuse_if_generated(root, folder)
            raise refused("init-failed", folder, "the folder does not exist")
        if not inside(folder, root):
            advice = "run `doit harbor-init` in a folder that contains it"
            message = "the folder is outside the current folder"
            raise refused("init-failed", folder, message, help=advice)
        if outer := _enclosing(folder, folders):
            message = f"the folder lies in {os.path.relpath(outer, root)}, which is named too"
            raise refused("init-failed", folder, message)
        if is_task(folder) or any(search(folder, Options(folder, ""), [])):
            sources[folder] = []
        else:
            notes.append(f"left out {os.path.relpath(folder, root)}: it holds no task")
    if not sources:
        refuse_if_generated(root, min(folders))
        advice = "name a folder of tasks, or name no folder and let harbor-init search for them"
        raise refused("init-failed", min(folders), "the folder holds no task", help=advice)
    return sources


def refuse_if_generated(root: str, folder: str) -> None:
    """Refuse a folder with no task if git would ignore one there, since a generator fills it."""
    if are_generated(root, [f"{folder}/hello/task.toml"]):
        message = "the folder holds no task and git ignores it, so its tasks seem to be generated"
        advice = (
            "run your generator, and then this command again; later, doit can run the generator"
            ' with the task above and Dataset(after=["generate"])'
        )
        task = generator_task([os.path.relpath(folder, root)])
        raise Refused(Problem("init-failed", folder, message, help=advice, detail=task))
