"""To stage a dataset is to lock its output, and build each task whose record does not hold."""

import os
from collections.abc import Generator, Iterator
from itertools import chain
from typing import Any

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import is_error
from harbor_publisher.base.problems import Problem, Refused, raise_any, refused
from harbor_publisher.model.changes import Change
from harbor_publisher.pipeline import BuiltTask, TaskSource

from . import workers
from .build import Build, once
from .cache.records import Record, blaming_row, is_ignored, save_record
from .cache.signature import Signature
from .requirements import require_lint, require_matches, require_passes_apart


@once
def open_stage(build: Build) -> "Stage":
    """Lock the output, and see the source as it is from then on."""
    run, lock = build.run, build.run.source_lock
    build.require_no_fault()
    require_lint(build)
    build.found, build.after_has_run = build.find_again(), True
    if pipeline.hold_output(
        build.found.whole, build.options, run.held, run.typed.text, lock.release
    ):
        lock.share()  # It had to wait for another run, which may have needed this lock alone.
        build.require_no_fault()
        build.found = build.find()
        run.read_state_again()
    part = build.found.selected
    build.outcome.source, build.outcome.tasks = part.folder, len(part.tasks)
    build.outcome.remarks += filter(None, [build.found.remark])
    require_matches(build, build.found)
    require_passes_apart(build)
    return Stage(build)


def why_stale(build: Build, task_id: str) -> str | None:
    """Answer doit's `uptodate` for a stage target. `doit info` asks too, and must take no lock."""
    build.require_no_fault()
    if build.run.has_started:
        return None if open_stage(build).is_fresh(task_id) else "it is stale"
    task = _find_task(build, task_id)
    return build.inspection.why_stale(task) if task else None


def stage_one(build: Build, task_id: str) -> None:
    """Run a stage target's action, which waits for that task's build."""
    stage = open_stage(build)
    try:
        task = _find_task(build, task_id)
    except Refused:
        build.outcome.fail(task_id)
        raise
    if task:
        stage.wait_for(task_id)
        if task_id not in stage.tasks:
            raise Refused()


def describe(build: Build, task_id: str) -> dict[str, Any] | None:
    task = build.found.selected.tasks.get(task_id)
    return pipeline.describe(build.inspection.freshness.reader, task) if task else None


def _find_task(build: Build, task_id: str) -> TaskSource | None:
    """Return None for a task that an `after` task or another run has removed meanwhile."""
    source = build.found.selected
    if task := source.tasks.get(task_id):
        return task
    raise_any(source.problems_of(task_id))
    if build.target("stage", task_id) in build.run.typed.words:
        hint = "`doit list --all stage` shows the targets"
        raise refused("no-tasks", source.folder, f"there is no task {task_id}", help=hint)
    return None


class Stage:
    """A stage holds the tasks of a dataset whose output this run has locked."""

    def __init__(self, build: Build) -> None:
        self._build, self._source = build, build.found.selected
        self.freshness = build.new_freshness(build.found.whole, build.will_release)
        self._afresh = build.run.forced or bool(build.is_asked("release") and build.options.checks)
        """Whether no earlier result is trusted. A house rule may read files that no key covers."""
        self.validation = pipeline.Validation(build.found.whole, build.options, build.run.held)
        self.tasks: dict[str, BuiltTask] = {}
        """The tasks that have passed their own checks."""
        self.signatures: dict[str, Signature] = {}
        """Each one's built folder had this signature when it passed."""
        self._failed: set[str] = set()
        self._fresh: dict[str, bool] = {}
        self._results = self._build_stale()
        build.run.held.callback(self._results.close)

    def is_fresh(self, task_id: str) -> bool:
        """Tell whether stats alone prove that the task's last build still holds."""
        if task_id not in self._fresh:
            self._fresh[task_id] = False
            task, record = self._source.tasks.get(task_id), self._build.recall(task_id)
            # `check_dataset` waits for the TaskData model, which meanwhile runs beside these stats.
            must_validate = self.validation.needed and not self._build.will_check
            if task and record and not (must_validate or self._afresh):
                folder = self._build.output.newest_build(task_id)
                if not self.freshness.why(task, record, folder):
                    self._fresh[task_id] = self._keep(task, record, self._earlier_change(task))
        return self._fresh[task_id]

    def wait_for(self, task_id: str) -> None:
        """Wait until the task is built or has failed. The first call starts all stale builds."""
        while not self._is_done(task_id) and next(self._results, None):
            pass

    def finish(self) -> None:
        """Build what has no stage target: rows, and what was made after dodo.py was loaded."""
        for _ in self._results:
            pass

    def _is_done(self, task_id: str) -> bool:
        return task_id in self.tasks or task_id in self._failed

    def _build_stale(self) -> Generator[TaskSource]:
        """Yield each stale task when its result has been taken in."""
        run, stale = self._build.run, self._stale_tasks()
        if (first := next(stale, None)) is None:
            return
        run.harbor()  # The workers are forked after this, so that they need not import it.
        self.freshness.checkers.known = run.known_checks(self._afresh)
        for task, result in workers.build_all(self.freshness, chain([first], stale), run.workers):
            if isinstance(result, Refused):
                self._fail(task, result.problems)
                if self._afresh:  # A later run must not pass it on its old record.
                    run.store.remove(self._build.target("stage", task.id))
            else:
                self._receive(task, result)
            yield task

    def _stale_tasks(self) -> Iterator[TaskSource]:
        """Yield the tasks that must be read, and settle the others on the way."""
        build, tasks = self._build, self._source.tasks
        needs_all = build.will_check or build.is_asked("stage")
        needed = tasks if needs_all else [id for id in build.asked_tasks if id in tasks]
        for task_id in needed:
            task = tasks[task_id]
            if self._is_done(task_id):
                continue
            if is_ignored(build.run.store, build.target("stage", task_id)):
                self._fail(task, [build.ignored(build.target("stage", task_id))])
            elif self.is_fresh(task_id) or self._is_done(task_id):
                continue
            elif problems := self.validation.problems(task_id):
                self._fail(task, problems)
            elif self._afresh or not self._renew(task):
                yield task

    def _renew(self, task: TaskSource) -> bool:
        """Keep a task in which only the times of folders have changed. Returns whether it was."""
        build, before = self._build, self._build.recall(task.id)
        record = before and self.freshness.renewed(task, before, build.output.newest_build(task.id))
        if record:
            save_record(build.run.store, build.target("stage", task.id), record)
            self._keep(task, record, self._earlier_change(task))
        return bool(record)

    def _receive(self, task: TaskSource, record: Record) -> None:
        build, built, before = self._build, record.task, self._build.recall(task.id)
        build.run.verdicts("check").add_findings(build.target("check"), built.verdicts)
        is_as_before = False
        if before:
            record = record._replace(folder=record.folder.with_twin_of(before.folder))
            same_content = before.task.summary.digest == built.summary.digest
            is_as_before = before.tools == record.tools and same_content
        save_record(build.run.store, build.target("stage", task.id), record)
        change = built.change and blaming_row(built.change, task, before)
        if self._keep(task, record, change) and (
            built.written or build.run.forced or not is_as_before
        ):
            build.outcome.built.add(task.id)

    def _keep(self, task: TaskSource, record: Record, change: Change | None) -> bool:
        """Report the task's warnings. Returns False if one of them is denied, which fails it."""
        built = record.task._replace(change=change)
        if errors := list(filter(is_error, self._build.warn(map(task.own, built.warnings)))):
            if any(error.code in pipeline.LEAKS for error in errors):  # It was once allowed.
                pipeline.unstage(self._build.output, task.id)
            self._fail(task, [])
            return False
        self.tasks[task.id], self.signatures[task.id] = built, record.folder
        self._build.outcome.passed[task.id] = built.summary
        self._show_progress()
        return True

    def _fail(self, task: TaskSource, problems: list[Problem]) -> None:
        self._failed.add(task.id)
        self._build.outcome.problems += problems
        self._build.outcome.fail(task.id)
        self._show_progress()

    def _earlier_change(self, task: TaskSource) -> Change | None:
        """A task that an earlier run left in the stage differs from the output."""
        output = self._build.output
        if not os.path.lexists(f"{output.stage}/{task.id}"):
            return None
        if os.path.lexists(f"{output.path}/{task.id}"):
            return Change("change", task.id, "an earlier run built it", *task.place)
        return Change("add", task.id, "it is not in the output", *task.place)

    def _show_progress(self) -> None:
        failed = len(self._failed)
        self._build.show("building", len(self.tasks) + failed, len(self._source.tasks), failed)
