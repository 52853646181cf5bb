"""Steps that read, check and build one task."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ..base.codes import ERRORS
from ..base.listing import Listing, look
from ..base.problems import Problem, Refused, collecting, os_errors, raise_any
from ..base.reading import lookup
from ..checks import CHECKS
from ..checks.files import has_solution
from ..checks.private import LEAKS
from ..harbor.loader import Installed
from ..images.mix_ups import build_inputs
from ..images.tags import image_tags
from ..model.changes import Change
from ..model.entries import Content, content_of, hashed
from ..model.example import examples_of, place_of
from ..model.keys import content_digest, key_of
from ..model.parts import VERSION
from ..model.plan import Plan
from ..model.schema import steps_of
from ..model.summary import Summary, views_of
from ..model.variables import every_variable
from ..model.write import write_folder
from ..output.compare import differences
from ..output.place import Output
from ..output.work import discard
from ..plan.layer import large_digests
from ..plan.layers import shared_inputs
from ..plan.packaging import hub_digest
from ..plan.task import plan_task
from ..source.discover import Source, TaskSource
from ..source.reader import Reader, Reads
from .checkers import Checkers


class BuiltTask(NamedTuple):
    """A task that was built and has passed its checks."""

    summary: Summary
    findings: tuple[Problem, ...]
    """Warnings from Harbor and the house rules. Our own are in the summary."""
    verdicts: dict[str, Any]
    change: Change | None = None
    """How it differs from the output. With a change, its folder is in the stage."""
    written: bool = False
    """Whether its folder was written just now."""

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return (*self.summary.warnings, *self.findings)


class Checked(NamedTuple):
    """The tasks of a dataset, or of a part of one, that have passed its checks."""

    source: Source
    reader: Reader
    summaries: Mapping[str, Summary]
    folder: Callable[[str], str]
    is_intact: Callable[[str], bool]
    """A test of whether a task's built folder still holds what passed."""

    def plan(self, task_id: str) -> Plan:
        """Plan the task again, and refuse it if that is not the plan that was built."""
        task, built = self.source.tasks[task_id], self.summaries[task_id]
        plan, now = plan_and_summarize(self.reader, Installed(None), task)
        if (now.digest, now.views) != (built.digest, built.views):
            message = "the task changed during the build"
            raise Refused(task.own(Problem("changed-while-read", "", message)))
        return plan


def build_task(
    reader: Reader, checkers: Checkers, task: TaskSource
) -> tuple[BuiltTask, Reads, Listing]:
    """Build and check a task. Returns also what was read, and the listing of its built folder.

    Nothing is written if the output, or else the stage, holds just this task already.
    """
    output = Output(reader.options.output)
    published, staged = f"{output.path}/{task.id}", f"{output.stage}/{task.id}"
    with owned_by(task):
        plan, reads = read_task(reader, task)
        problems = checkers.silence.rest(map(task.own, plan.problems))
        if any(problem.code in LEAKS for problem in problems):
            unstage(output, task.id)
            raise Refused(*problems)
        in_output, in_stage = look(published), look(staged)
        if in_output or in_stage:
            plan.entries = hashed(plan.entries)
        change = change_of(task, plan, published, in_output)
        in_stage_already = not differences(plan.entries, staged, in_stage)
        needs_stage = change or checkers.may_write(task, partial(content_of, plan.entries))
        if needs_stage and not in_stage_already:
            unstage(output, task.id)
            content = write_folder(plan.entries, staged)
            in_stage = look(staged)
        else:
            content = content_of(plan.entries)
        summary = summarize(plan, content, checkers.installed)
        reads.require_unchanged()
        try:
            findings, verdicts = checkers.check(
                task, plan, content, staged if needs_stage else published
            )
        finally:
            if not change:
                unstage(output, task.id)
    written = bool(change) and not in_stage_already
    built = BuiltTask(summary, tuple(findings), verdicts, change, written)
    return built, reads, in_stage if change else in_output


def unstage(output: Output, task_id: str) -> None:
    folder = f"{output.stage}/{task_id}"
    with os_errors("write-failed", folder):
        discard(output, folder)


def shared_digests(reader: Reader, task: TaskSource) -> dict[tuple[str, object], str]:
    """Hash the task's large shared files, for the worker that is to build it."""
    digests: dict[tuple[str, object], str] = {}
    with collecting([]):  # The build says what cannot be read.
        for kind, path, _ in shared_inputs(task, reader):
            digests |= reader.once(
                ("large", kind, path), partial(large_digests, reader, kind, path)
            )
    return digests


def read_task(reader: Reader, task: TaskSource) -> tuple[Plan, Reads]:
    """Plan a task and run our own checks. Returns the plan, and what it was made from."""
    reads = Reads(reader, task)
    plan = plan_task(reads)
    for check in CHECKS:
        with collecting(plan.problems):
            plan.problems.extend(check(plan, reads))
    raise_any([problem for problem in plan.problems if problem.code in ERRORS])
    if plan.problems:  # A shared or rendered file has another path in the task than in the source.
        paths = {entry.origin: path for path, entry in plan.entries.items() if entry.origin}
        plan.problems[:] = [
            p._replace(entry=p.entry or paths.get(p.path, "")) for p in plan.problems
        ]
    return plan, reads


def plan_and_summarize(reader: Reader, harbor: Installed, task: TaskSource) -> tuple[Plan, Summary]:
    """Summarize a task without writing it, and so without Harbor's checks or house rules."""
    with owned_by(task):
        plan, _ = read_task(reader, task)
        plan.entries = hashed(plan.entries)
        return plan, summarize(plan, content_of(plan.entries), harbor)


def summarize(plan: Plan, content: Content, harbor: Installed) -> Summary:
    examples = examples_of(plan)
    views = partial(views_of, plan, content, has_solution(plan.entries), examples)
    return Summary(
        name=plan.name,
        version=str(lookup(plan.config, *VERSION) or ""),
        digest=content_digest(content),
        hub_digest=hub_digest(plan.entries, content, harbor.knows_harborignore),
        fields_digest=key_of(plan.fields) if plan.fields_file else "",
        shim=plan.verifier is not None,
        answer="solution/solve.sh" in plan.generated,
        steps=len(steps_of(plan.config)),
        views=views(),
        contents=" ".join(views(named=False).values()),
        variables=tuple(every_variable(plan)),
        image_tags=image_tags(plan),
        example_place=place_of(plan, examples[-1]) if examples else ("", 1),
        lock_line=plan.lock_line,
        effect=plan.effect,
        build_inputs=build_inputs(plan, content),
        images=plan.images,
        warnings=tuple(plan.problems),
    )


def change_of(
    task: TaskSource, plan: Plan, folder: str, listing: Listing, loose: bool = False
) -> Change | None:
    """Say how `folder` differs from the plan, and which place in the source is the cause."""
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


@contextmanager
def owned_by(task: TaskSource) -> Iterator[None]:
    """Put the task's id, and its place where there is none, on a refusal."""
    try:
        yield
    except Refused as refusal:
        raise Refused(*map(task.own, refusal.problems)) from None
