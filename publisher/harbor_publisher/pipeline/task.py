"""One task: read it, and build it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from stat import S_ISREG
from typing import Any, NamedTuple

from ..base.codes import ERRORS
from ..base.entries import Content, content_digest, content_of, git_digest, hashed, key_of
from ..base.listing import Listing, look
from ..base.problems import Refused, collecting, os_errors, raise_any
from ..base.values import Built, Change, Plan
from ..checks import CHECKS
from ..checks.files import has_solution
from ..harbor.loader import Harbor, Installed, load_harbor
from ..output.compare import differences
from ..output.lock import discard
from ..output.place import Output
from ..output.write import write_folder
from ..plan.layer import large_digests
from ..plan.layers import shared_inputs
from ..plan.packaging import hub_digest
from ..plan.task import plan_task
from ..source.discover import TaskSource
from ..source.reader import Reader, Reads


class Result(NamedTuple):
    """A task that was built and passed."""

    built: Built
    reads: Reads
    folder: str
    """In the stage, unless the output holds just this already."""
    listing: Listing
    written: bool
    change: Change | None


class Builder:
    """Builds the tasks of one dataset in one run."""

    def __init__(self, reader: Reader, harbor: Installed) -> None:
        self.reader, self._installed = reader, harbor
        self._output = Output(reader.options.output)

    def build(self, task: TaskSource) -> Result:
        with owned_by(task):
            plan, reads = read_task(self.reader, task)
            published, staged = f"{self._output.path}/{task.id}", f"{self._output.stage}/{task.id}"
            listing = look(published)
            if listing:
                plan.entries = hashed(plan.entries)
            change = change_of(task, plan, published, listing)
            folder, written = staged if change else published, False
            if change:
                listing = look(staged)
                written = bool(differences(plan.entries, staged, listing))
            if written or not change:
                with os_errors("write-failed", staged):
                    discard(self._output, staged)
            content = write_folder(plan.entries, staged) if written else content_of(plan.entries)
            listing = look(staged) if written else listing
            reads.require_unchanged()
            if self._harbor:
                self._harbor.require_loads(plan, folder)
            built = summarize(plan, content, self._installed)
            return Result(built, reads, folder, listing, written, change)

    @cached_property
    def _harbor(self) -> Harbor | None:
        return load_harbor()


def shared_digests(reader: Reader, task: TaskSource) -> dict[tuple[str, object], str]:
    """Of the task's large shared files, for the reader of the worker that is to build it."""
    digests: dict[tuple[str, object], str] = {}
    with collecting([]):  # The build says what cannot be read.
        for kind, path, _ in shared_inputs(task, reader):
            digests |= reader.once(
                ("large", kind, path), partial(large_digests, reader, kind, path)
            )
    return digests


def read_task(reader: Reader, task: TaskSource) -> tuple[Plan, Reads]:
    """A plan that has passed every check of ours, and what it was made from."""
    reads = Reads(reader, task)
    plan = plan_task(reads)
    for check in CHECKS:
        with collecting(plan.problems):
            plan.problems.extend(check(plan, reads))
    raise_any([problem for problem in plan.problems if problem.code in ERRORS])
    return plan, reads


def summarize(plan: Plan, content: Content, harbor: Installed) -> Built:
    return Built(
        name=plan.name,
        digest=content_digest(content),
        play_digest=git_digest(content)[:32],
        hub_digest=hub_digest(plan.entries, content, harbor.knows_harborignore),
        fields_digest=key_of(plan.fields) if plan.fields_file else "",
        shim=plan.verifier is not None,
        answer="solution/solve.sh" in plan.generated,
        solvable=has_solution(plan.entries),
        steps=len(steps) if isinstance(steps := plan.config.get("steps"), list) else 0,
        warnings=tuple(plan.problems),
    )


def change_of(
    task: TaskSource, plan: Plan, folder: str, listing: Listing, loose: bool = False
) -> Change | None:
    """How `folder` differs from the plan, at the place in the source that is the cause."""
    if not listing:
        return Change("add", task.id, "it is not in the output", *task.place)
    if not (paths := differences(plan.entries, folder, listing, loose)):
        return None
    path, entry = paths[0], plan.entries.get(paths[0])
    reason, place = f"{path} differs", task.place
    if not path:
        reason = "its folder in the output was changed"
    elif entry is None:
        reason, place = f"{path} is no longer in the source", (f"{task.folder}/{path}", 1)
    elif task.row and path in plan.rendered:
        reason = f"{path}, made from this row and {os.path.basename(entry.origin)}, differs"
    elif entry.origin:
        place = entry.origin, 1
    return Change("change", task.id, reason, *place)


def describe(reader: Reader, task: TaskSource) -> dict[str, Any]:
    """Where each file is from, for `doit info`. A broken one shows what was read of it."""
    reads = Reads(reader, task)
    found: dict[str, Any] = {}
    with collecting([]):
        plan = plan_task(reads)
        origins = {
            path: os.path.relpath(entry.origin) if entry.origin else "generated"
            for path, entry in plan.entries.items()
            if S_ISREG(entry.mode)
        }
        origins["task.toml"] = ", ".join(os.path.relpath(path) for path, _ in plan.config_files)
        found["files"] = origins
    found.setdefault("files", list(map(os.path.relpath, reads.files())))
    if task.row:
        found["row"] = f"{os.path.relpath(task.place[0])}:{task.place[1]}"
    return found | {"output": os.path.relpath(f"{reader.options.output}/{task.id}")}


@contextmanager
def owned_by(task: TaskSource) -> Iterator[None]:
    """Put the task's id, and its place where there is none, on a refusal."""
    try:
        yield
    except Refused as refusal:
        raise Refused(*map(task.own, refusal.problems)) from None
