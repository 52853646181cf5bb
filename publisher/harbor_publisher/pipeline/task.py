"""One task: read it, and build it."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from stat import S_ISREG
from typing import Any, NamedTuple

from ..base.codes import ERRORS
from ..base.filesystem import link_tree
from ..base.listing import Listing, look
from ..base.problems import Refused, collecting, os_errors, raise_any, refused
from ..checks import CHECKS
from ..checks.files import has_solution
from ..harbor.loader import Installed
from ..model.changes import Change
from ..model.entries import Content, content_digest, content_of, git_digest, hashed, key_of
from ..model.plan import Plan
from ..model.schema import steps_of
from ..model.summary import Summary
from ..output.compare import differences
from ..output.place import Output
from ..output.work import discard
from ..output.write import write_folder
from ..plan.layer import large_digests
from ..plan.layers import shared_inputs
from ..plan.packaging import hub_digest
from ..plan.task import plan_task
from ..release.versions import unversioned
from ..source.discover import Source, TaskSource
from ..source.reader import Reader, Reads
from .judges import Judges


class Result(NamedTuple):
    """A task that was built and passed."""

    built: Summary
    reads: Reads
    listing: Listing
    """Of its folder: in the stage if there is a `change`, and else in the output."""
    written: bool
    has_twin: bool
    change: Change | None
    verdicts: dict[str, Any]


class Passed(NamedTuple):
    """The tasks that were built and checked in this run."""

    source: Source
    reader: Reader
    built: Mapping[str, Summary]
    folder: Callable[[str], str]
    is_intact: Callable[[str], bool]
    show: Callable[[str, int, int, int], None]
    """Takes what is being done, how much of how much, and how much has failed."""

    def plan(self, task_id: str) -> Plan:
        """The task's plan, made again: it must be the one that was built."""
        task = self.source.tasks[task_id]
        with owned_by(task):
            plan, _ = read_task(self.reader, task)
            plan.entries = hashed(plan.entries)
            now, built = (
                summarize(plan, content_of(plan.entries), Installed(None)),
                self.built[task_id],
            )
            if (now.digest, now.wrong) != (built.digest, built.wrong):
                raise refused("changed-while-read", "", "the task changed during the build")
        return plan


class Builder:
    """Builds the tasks of one dataset in one run."""

    def __init__(self, reader: Reader, judges: Judges, twins: bool = False) -> None:
        """With `twins`, what is staged is linked into the spare too, so the commit need not."""
        self.reader, self._judges, self._twins = reader, judges, twins
        self._output = Output(reader.options.output)

    def build(self, task: TaskSource) -> Result:
        """Nothing is written if the output, or else the stage, holds just this task already."""
        published, staged = f"{self._output.path}/{task.id}", f"{self._output.stage}/{task.id}"
        with owned_by(task):
            plan, reads = read_task(self.reader, task)
            in_output, in_stage = look(published), look(staged)
            if in_output or in_stage:
                plan.entries = hashed(plan.entries)
            change = change_of(task, plan, published, in_output)
            in_stage_already = not differences(plan.entries, staged, in_stage)
            needs_stage = change or self._judges.may_write(task, partial(content_of, plan.entries))
            if needs_stage and not in_stage_already:
                self._unstage(staged)
                content = write_folder(plan.entries, staged)
            else:
                content = content_of(plan.entries)
            built = summarize(plan, content, self._judges.installed)
            reads.require_unchanged()
            written = bool(change) and not in_stage_already
            has_twin = written and self._twins and self._make_twin(task.id)
            listing = look(staged) if written else in_stage if change else in_output
            try:
                verdicts = self._judges.judge(
                    task, plan, content, staged if needs_stage else published
                )
            finally:
                if not change:
                    self._unstage(staged)
            built = built._replace(warnings=tuple(plan.problems))
            return Result(built, reads, listing, written, has_twin, change, verdicts)

    def _make_twin(self, task_id: str) -> bool:
        output = self._output
        with suppress(OSError):  # The spare is a cache.
            os.makedirs(output.spare, exist_ok=True)
            discard(output, f"{output.spare}/{task_id}")
            return link_tree(f"{output.stage}/{task_id}", f"{output.spare}/{task_id}")
        return False

    def _unstage(self, folder: str) -> None:
        with os_errors("write-failed", folder):
            discard(self._output, folder)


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


def summarize(plan: Plan, content: Content, harbor: Installed) -> Summary:
    return Summary(
        name=plan.name,
        digest=content_digest(content),
        play_digest=git_digest(content | {"task.toml": unversioned(plan)})[:32],
        lock_line=plan.lock_line,
        hub_digest=hub_digest(plan.entries, content, harbor.knows_harborignore),
        fields_digest=key_of(plan.fields) if plan.fields_file else "",
        shim=plan.verifier is not None,
        answer="solution/solve.sh" in plan.generated,
        solvable=has_solution(plan.entries),
        steps=len(steps_of(plan.config)),
        wrong={name: git_digest(content_of(files))[:16] for name, files in plan.wrong.items()},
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
    if len(paths) > 1:
        reason += f"; also {', '.join(paths[1:])}"
    return Change("change", task.id, reason, *place, tuple(filter(None, paths)))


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
