"""Run the steps of `doit harbor-init`, which checks everything before it writes anything."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..base.names import inside
from ..base.problems import Problem, Refused, os_errors, refused
from ..base.reading import MAX_SCRIPT, read_bytes
from .declare import Declared, declare, free_name
from .edits import all_or_nothing
from .find import find_sources, named_sources
from .git import Repository
from .share import Sharing, plan_sharing, remove_copies, write_layer
from .survey import survey
from .texts import STARTER, dodo_text, ignore_lines


def adopt(root: str, folders: Sequence[str], share: bool) -> list[str]:
    """Set up the repo at the real path `root`, and return the lines to show. Raises `Refused`."""
    with os_errors("init-failed", root):
        return _adopt(root, folders, share)


def _adopt(root: str, folders: Sequence[str], share: bool) -> list[str]:
    notes: list[str] = []
    sources = named_sources(root, folders, notes) if folders else find_sources(root, notes)
    datasets = declare(root, sources or {f"{root}/tasks": []})
    dodo, gitignore = f"{root}/dodo.py", f"{root}/.gitignore"
    if old_dodo := _read(dodo):
        old_dodo = old_dodo.replace(b"\r\n", b"\n")  # git may have checked it out with CRLF.
    if old_dodo is not None and old_dodo != dodo_text(datasets).encode():
        raise _existing_dodo_error(dodo, old_dodo, datasets, share)
    ignores = ignore_lines(_read(gitignore) or b"", os.path.dirname(datasets[0].output))

    sharings: list[Sharing] = []
    if sources:
        notes += [line for dataset in datasets for line in survey(root, dataset)]
    if sources and share:
        git = Repository(root)
        _refuse_outer_dodo(root, git.top)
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
            notes.append("found no task to adopt, so wrote an example in tasks/hello")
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


def _refuse_outer_dodo(root: str, top: str) -> None:
    """Refuse to share below another dodo.py, which would build the tasks without the new layer."""
    for folder in Path(root).parents:
        dodo = f"{folder}/dodo.py"
        is_outer_dodo = inside(dodo, top) and os.path.isfile(dodo)
        if is_outer_dodo and b"doit_harbor" in read_bytes(dodo, MAX_SCRIPT):
            message = "this dodo.py may publish the same tasks, and would not know the new layer"
            advice = "run `doit harbor-init --share` in its folder"
            raise refused("init-failed", dodo, message, help=advice)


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
