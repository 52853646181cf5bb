"""Run the steps of `doit harbor-init`, which checks everything before it writes anything."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from ..base.diagnostics import count
from ..base.problems import Problem, Refused, os_errors, refused
from ..base.reading import MAX_SCRIPT, read_bytes
from ..model.layout import MANIFEST, is_leftover
from ..pipeline import discover
from ..source.covered import covered, meant_name
from ..source.rows import ROW_FOLDERS, ROWS_FILE
from .declare import Declared, declare, free_name
from .edits import all_or_nothing
from .find import find_sources, named_sources
from .git import Repository
from .share import Sharing, plan_sharing, remove_copies, write_layer
from .texts import STARTER, dodo_text, ignore_lines

_TEMPLATE_INPUTS = {ROWS_FILE, ROW_FOLDERS, MANIFEST, "verifier.py", "task_data.py"}


def adopt(root: str, folders: Sequence[str], share: bool) -> list[str]:
    """Set up the repo at the real path `root`, and return the lines to show. Raises `Refused`."""
    with os_errors("init-failed", root):
        return _adopt(root, folders, share)


def _adopt(root: str, folders: Sequence[str], share: bool) -> list[str]:
    notes: list[str] = []
    sources = named_sources(root, folders, notes) if folders else find_sources(root, notes)
    datasets = declare(root, sources or {f"{root}/tasks": []})
    dodo, gitignore = f"{root}/dodo.py", f"{root}/.gitignore"
    old_dodo = _read(dodo)
    if old_dodo is not None and old_dodo != dodo_text(datasets).encode():
        raise _existing_dodo_error(dodo, old_dodo, datasets, share)
    ignores = ignore_lines(_read(gitignore) or b"", os.path.dirname(datasets[0].output))

    sharings: list[Sharing] = []
    if sources:
        notes += [line for dataset in datasets for line in _survey(root, dataset)]
    if sources and share:
        git = Repository(root)
        top = free_name("shared", lambda name: os.path.lexists(f"{root}/{name}"))
        for dataset in datasets:
            layer = f"{top}/{dataset.name}" if len(datasets) > 1 else top
            sharings.append(plan_sharing(root, dataset, layer, git, notes))
        datasets = [sharing.dataset for sharing in sharings]
    sharings = [sharing for sharing in sharings if sharing.moves]

    # In this order the tasks build as before after each step, even if the process is killed.
    with all_or_nothing(root) as edits:
        if not sources:
            with edits.creating(f"{root}/tasks/hello") as draft:
                _write_starter(draft)
            notes.append("found no task, so wrote an example in tasks/hello")
        for sharing in sharings:
            write_layer(root, sharing, edits)
        if (new_dodo := dodo_text(datasets).encode()) != old_dodo:
            if old_dodo is not None:
                edits.remove(dodo)
            edits.create_file(dodo, new_dodo)
            notes.append("wrote dodo.py")
        if ignores:
            edits.append(gitignore, ignores)
            notes.append(f"added to .gitignore: {' '.join(ignores.decode().split())}")
        for sharing in sharings:
            remove_copies(root, sharing, edits)
    if sharings:
        notes.append("each task builds as before; from now on, give Harbor the published tasks")
    return [*notes, "next: doit publish"]


def _write_starter(folder: str) -> None:
    for name, text in STARTER.items():
        path = f"{folder}/{name}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        mode = 0o777 if name.endswith(".sh") else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(text.encode())


def _read(path: str) -> bytes | None:
    if not os.path.lexists(path):
        return None
    if os.path.islink(path) or not os.path.isfile(path):
        raise refused("init-failed", path, "this path is not a regular file")
    return read_bytes(path, MAX_SCRIPT)


def _existing_dodo_error(path: str, text: bytes, datasets: list[Declared], share: bool) -> Refused:
    message, lines = "a dodo.py exists already, and harbor-init never overwrites one", ""
    if share:
        advice = "move it away, run this command again, and merge it into the new dodo.py"
    else:
        advice, lines = "add the lines above to it, and run `doit publish`", dodo_text(datasets)
    if b"doit_harbor" in text:
        # The tasks may depend on layers that it names, so a replacement could break them.
        message, lines = "dodo.py uses doit-harbor already, and harbor-init never overwrites it", ""
        advice = "run `doit publish`"
        if share:
            advice = (
                "--share can only replace a dodo.py that is still as harbor-init wrote it;"
                ' to share files by hand, add shared=[Shared("shared")] to the Dataset'
            )
    return Refused(Problem("init-failed", path, message, help=advice, detail=lines))


def _survey(root: str, dataset: Declared) -> Iterator[str]:
    """Yield lines that count the tasks, and name the files in them that are never published."""
    tasks = discover(dataset.options(root)).tasks.values()
    yield f"{dataset.name}: {count(len(tasks), 'task')} in {dataset.source}, for {dataset.output}"
    unpublished: Counter[str] = Counter()
    for task in {task.folder: task for task in tasks}.values():
        kind = "template" if task.row else "task" if task.config == "task.toml" else "layer"
        used = {name for name in covered(task.folder, kind) if not meant_name(name)}
        if task.row:
            used |= {*_TEMPLATE_INPUTS, *dataset.extra_files}
        if task.folder == root:
            used |= {".git", "dodo.py", ".doit.db.harbor", os.path.dirname(dataset.output)}
        for name in set(os.listdir(task.folder)) - used:
            if not is_leftover(name):
                unpublished[name + "/" * os.path.isdir(f"{task.folder}/{name}")] += 1
    for name, number in sorted(unpublished.items()):
        yield f"  not published: {name} in {count(number, 'task')}"
