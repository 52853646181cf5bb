"""A preview is a copy of one built task that no publish touches. Making it takes no lock."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

from ..base.filesystem import exchange, remove
from ..base.listing import look
from ..base.problems import Problem, os_errors, raise_any
from ..base.silence import Silence
from ..checks.private import LEAKS
from ..model.entries import Entries, content_of, hashed
from ..model.layout import PUBLISHED_NAMES
from ..model.plan import Plan
from ..model.write import write_folder
from ..output.compare import differences, names_in
from ..output.place import Output, is_junk
from ..output.work import discard, make_work_folder, set_aside
from ..source.discover import TaskSource
from ..source.reader import Reader
from .checkers import Checkers
from .task import owned_by, read_task


def preview(
    reader: Reader,
    checkers: Checkers,
    task: TaskSource,
    silence: Silence,
    on_written: Callable[[str], None],
) -> tuple[Plan, list[Problem], dict[str, Any]]:
    """Return the plan, warnings and verdicts. `on_written` gets the folder before any check.

    A task with a private file gets no folder, since an agent would be run on it all the same.
    """
    output = Output(reader.options.output)
    folder = f"{output.previews}/{task.id}"
    with owned_by(task):
        plan, reads = read_task(reader, task)
        raise_any(silence.rest(task.own(one) for one in plan.problems if one.code in LEAKS))
        plan.entries = hashed(plan.entries)
        found = {path: status for path, status in look(folder).items() if not _is_foreign(path)}
        if differences(plan.entries, folder, found):
            with os_errors("write-failed", folder):
                _replace(output, plan.entries, folder)
        reads.require_unchanged()
        on_written(folder)
        findings, verdicts = checkers.check(task, plan, content_of(plan.entries), folder)
    return plan, [task.own(problem) for problem in (*plan.problems, *findings)], verdicts


def remove_previews(output: Output) -> None:
    for name in names_in(output.previews):
        folder = f"{output.previews}/{name}"
        if name.startswith(".") or os.path.isfile(f"{folder}/task.toml"):
            _discard(output, folder)
        else:
            set_aside(output, folder)
    remove(output.previews)


def _replace(output: Output, entries: Entries, folder: str) -> None:
    make_work_folder(output)
    os.makedirs(output.previews, exist_ok=True)
    scratch = tempfile.mkdtemp(prefix=".", dir=output.previews)
    os.rmdir(scratch)
    try:
        write_folder(entries, scratch)
        if not (os.path.lexists(folder) and exchange(scratch, folder)):
            _discard(output, folder)
            os.rename(scratch, folder)
    finally:
        _discard(output, scratch)


def _is_foreign(path: str) -> bool:
    """People work in a preview, so it may hold a `jobs/` of theirs."""
    return bool(path) and path.partition("/")[0] not in PUBLISHED_NAMES


def _discard(output: Output, folder: str) -> None:
    for name in () if os.path.islink(folder) else names_in(folder):
        if _is_foreign(name) and not is_junk(f"{folder}/{name}"):
            set_aside(output, f"{folder}/{name}")
    discard(output, folder)
