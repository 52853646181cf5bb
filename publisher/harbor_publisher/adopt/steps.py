"""Run the steps of `doit harbor-init`, which checks everything before it writes anything."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..base.filesystem import replace_file
from ..base.git import GitError
from ..base.names import inside
from ..base.problems import Problem, Refused, os_errors, refused
from ..base.reading import MAX_SCRIPT, read_bytes
from .compare import build_digests, fill_layer
from .declare import Declared, declare, free_name
from .find import find_sources, named_sources, refuse_if_generated
from .git import Index
from .share import Sharing, plan_sharing
from .survey import survey
from .texts import STARTER, dodo_text, ignore_lines, to_fill_in


def adopt(root: str, folders: Sequence[str], share: bool) -> list[str]:
    """Set up the repo at the real path `root`, and return the lines to show. Raises `Refused`."""
    try:
        with os_errors("init-failed", root):
            return _adopt(root, folders, share)
    except GitError as error:
        message = "--share moves files with git, and git failed"
        advice = "commit the tasks to a git repository; `git stash` undoes a move that was begun"
        problem = Problem("init-failed", root, message, help=advice, detail=str(error))
        raise Refused(problem) from None


def _adopt(root: str, folders: Sequence[str], share: bool) -> list[str]:
    notes: list[str] = []
    sources = named_sources(root, folders, notes) if folders else find_sources(root, notes)
    datasets = declare(root, sources or {f"{root}/tasks": []})
    if sources:
        datasets = [survey(root, dataset, notes) for dataset in datasets]
    dodo, gitignore = f"{root}/dodo.py", f"{root}/.gitignore"
    if old_dodo := _read(dodo):
        old_dodo = old_dodo.replace(b"\r\n", b"\n")  # git may have checked it out with CRLF.
    if old_dodo is not None and old_dodo != dodo_text(datasets).encode():
        raise _existing_dodo_error(dodo, old_dodo, datasets, share)
    ignores = ignore_lines(_read(gitignore) or b"", _folders_to_ignore(root, datasets[0]))

    if not sources:
        refuse_if_generated(root, f"{root}/tasks")
        _write_starter(root)
        notes.append("found no task to adopt, so wrote an example in tasks/hello")
    if sources and share and _share(root, datasets, notes):
        notes.append("wrote dodo.py, and staged it with the moved files")
        notes.append("`git stash` undoes that, and puts aside your other uncommitted edits too")
        notes.append("each task builds as before; from now on, give Harbor the published tasks")
    elif old_dodo is None:
        replace_file(dodo, dodo_text(datasets))
        notes.append("wrote dodo.py")
    if ignores:
        with open(gitignore, "ab") as file:
            file.write(ignores)
        notes.append(f"added to .gitignore: {' '.join(ignores.decode().split())}")
    if any(any(to_fill_in(dataset)) for dataset in datasets):
        notes.append("before a release, fill in the settings that dodo.py has in comments")
    return [*notes, "next: doit trial"]


def _folders_to_ignore(root: str, dataset: Declared) -> list[str]:
    """List the outputs' folder, and that of `harbor run` unless it holds other things."""
    jobs = Path(root, "jobs")
    is_harbors = all((job / "config.json").exists() for job in jobs.glob("[!.]*"))
    return [os.path.dirname(dataset.output), *(["jobs"] if is_harbors else [])]


def _share(root: str, datasets: list[Declared], notes: list[str]) -> bool:
    """Move the files that tasks have alike into layers, and tell whether there were any."""
    index = Index(root)
    _refuse_outer_dodo(root, index.top)
    top = free_name("shared", lambda name: index.is_taken(f"{root}/{name}"))
    sharings: list[Sharing] = []
    for dataset in datasets:
        layer = f"{top}/{dataset.name}" if len(datasets) > 1 else top
        sharings.append(plan_sharing(root, dataset, layer, index, notes))
    layers = {f"{root}/{one.dataset.layer}": one.moves for one in sharings if one.moves}
    if not layers:
        return False
    # In this order the tasks build as before after each step, even if the process is killed.
    copies = []
    for layer, moves in layers.items():
        index.copy({f"{layer}/{path}": f"{same[0]}/{path}" for path, same in moves.items()})
        fill_layer(layer, moves)
        copies += [f"{folder}/{path}" for path, same in moves.items() for folder in same]
    replace_file(f"{root}/dodo.py", dodo_text([sharing.dataset for sharing in sharings]))
    index.add(f"{root}/dodo.py")
    index.remove(copies)
    for dataset, moves, before in sharings:
        if moves and build_digests(dataset.options(root))[1] != before:
            message, advice = "the tasks no longer build as they did", "`git stash` undoes the move"
            raise refused("init-failed", f"{root}/{dataset.source}", message, help=advice)
    return True


def _write_starter(root: str) -> None:
    """Write the first task aside and rename it, so that a kill leaves no half of it."""
    folder = f"{root}/tasks/hello"
    if os.path.lexists(folder):
        raise refused("init-failed", folder, "harbor-init would overwrite this path")
    os.makedirs(f"{root}/tasks", exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".harbor-init-", dir=root) as scratch:
        for name, text in STARTER.items():
            path = f"{scratch}/hello/{name}"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            mode = 0o777 if name.endswith(".sh") else 0o666
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                file.write(text.encode())
        os.rename(f"{scratch}/hello", folder)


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
                "--share replaces only the dodo.py that harbor-init would write now; if yours has"
                " no `shared`, move it away, run this command again, and copy your settings back"
            )
    return Refused(Problem("init-failed", path, message, help=advice, detail=lines))
