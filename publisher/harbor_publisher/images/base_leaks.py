"""The files that a base must not take: the tasks, and what a run reads or writes for itself."""

import os
from collections.abc import Callable, Collection, Iterator
from functools import cache

from ..base.diagnostics import some
from ..base.names import inside
from ..base.problems import Problem
from ..options import BaseImage
from ..source.rows import ROWS_FILE
from ..source.search import is_task

_HELP = "copy only what the image needs, or list those paths in the base's .dockerignore"
_OF_A_TASK = ("task.toml", "task.template.toml", "task_data.json", ROWS_FILE)


def own_files_taken(
    base: BaseImage, files: list[str], own: Collection[str], would_take: Callable[[str], bool]
) -> Iterator[Problem]:
    """Find this tool's files, with which the base would change in each run.

    A path counts before it exists, or the first run would pass and the second fail.
    """
    taken = {file for file in files if os.path.basename(file).startswith(".doit.db")}
    for path in own:
        if inside(path, base.context):
            name = os.path.relpath(path, base.context)
            is_folder = path.endswith("/")
            if would_take(f"{name}/*" if is_folder else name) or any(
                inside(f, name) for f in files
            ):
                taken.add(name)
    if taken:
        message = f"the base {base.name} would take doit-harbor's own {', '.join(sorted(taken))}"
        yield Problem("bad-base", base.dockerfile, message, help=_HELP)


def tasks_taken(base: BaseImage, files: list[str], layers: Collection[str]) -> Iterator[Problem]:
    """Find each task or layer whose solution or settings it takes. An input of one is harmless."""
    has_parts = cache(lambda folder: folder in layers or is_task(folder))
    taken: set[str] = set()
    for file in files:
        parts = f"{base.context}/{file}".split("/")
        for at, name in enumerate(parts):
            if name == "solution" or (name in _OF_A_TASK and at == len(parts) - 1):
                # A step and a row's folder are two levels below their task or template.
                is_nested = name == "solution" and parts[at - 2] in ("steps", "rows")
                folders = ["/".join(parts[:end]) for end in (at, *[at - 2] * is_nested)]
                taken.update(filter(has_parts, folders))
    if taken:
        names = some([os.path.relpath(folder, base.context) for folder in sorted(taken)])
        message = f"the base {base.name} would take tasks, where an agent can read them: {names}"
        yield Problem("solution-in-image", base.dockerfile, message, help=_HELP, entry=base.name)
