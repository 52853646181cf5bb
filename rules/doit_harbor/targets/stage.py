"""`stage:<name>/<id>`: one task folder, built and checked."""

import os
import pickle
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from harbor_publisher import pipeline
from harbor_publisher.base.filesystem import remove
from harbor_publisher.base.problems import os_errors, raise_any, refused
from harbor_publisher.model.changes import Change
from harbor_publisher.pipeline import Builder, Source, TaskSource

from ..cache.freshness import Freshness
from ..cache.records import Record, blaming_row, save
from ..handed import Opened, Staged
from ..rule import Fresh, Work
from ..run import DatasetRun


class _Returned(NamedTuple):
    """By a worker."""

    record: Record
    written: bool
    change: Change | None
    verdicts: dict[str, Any]


def ids(dataset: DatasetRun) -> list[str]:
    """A task that is refused as it is found gets a target too, which fails."""
    source = dataset.found.part
    return [*source.tasks, *(problem.task for problem in source.problems)]


def fresh(dataset: DatasetRun, opened: Opened, task_id: str) -> Fresh | str:
    task, record = opened.found.part.tasks.get(task_id), dataset.recall(task_id)
    if not task or not record:
        return "no build of it is on record"
    if opened.validation.needed and not dataset.wants("_gate"):
        return "its fields must be checked again"
    is_proved = opened.lookahead.proved(task_id)
    if not is_proved and (reason := opened.freshness.why(task, record, opened.folder(task_id))):
        return reason
    return Fresh(_staged(task, record, _change_on_record(opened, task)))


def build(dataset: DatasetRun, opened: Opened, task_id: str) -> Staged | Work | None:
    if not (task := _task(dataset, opened.found.part, task_id)):
        return None
    raise_any(opened.validation.problems(task_id))
    run, before = dataset.run, dataset.recall(task_id)
    if before and run.command.forced:
        run.store.remove(dataset.target("stage", task_id))
        before = None
    if before and (record := opened.freshness.renewed(task, before, opened.folder(task_id))):
        save(run.store, dataset.target("stage", task_id), record)
        return _staged(task, record, _change_on_record(opened, task))
    run.harbor()
    brief = run.once(f"brief of {dataset.name}", partial(_write_brief, dataset, opened))
    digests = pipeline.shared_digests(opened.freshness.reader, task)
    return Work(partial(_build, brief, task, digests), partial(_receive, dataset, task, before))


def tell(dataset: DatasetRun, task_id: str, staged: Staged) -> None:
    dataset.outcome.passed[task_id] = staged.summary
    if staged.is_new:
        dataset.outcome.built.add(task_id)
    if staged.warnings:
        dataset.warn(staged.warnings)


def explain(dataset: DatasetRun, task_id: str) -> str | None:
    task = _task(dataset, dataset.found.part, task_id)
    return dataset.inspection.why_stale(task) if task else None


def info(dataset: DatasetRun, task_id: str) -> dict[str, Any] | None:
    task = dataset.found.part.tasks.get(task_id)
    return pipeline.describe(dataset.inspection.freshness.reader, task) if task else None


def _receive(
    dataset: DatasetRun, task: TaskSource, before: Record | None, returned: _Returned
) -> Staged:
    record, written, change, verdicts = returned
    dataset.run.verdicts("check").add_findings(dataset.target("check"), verdicts)
    is_as_before = False
    if before:
        record = record._replace(folder=record.folder.with_twin_of(before.folder))
        is_as_before = (
            before.tools == record.tools and before.summary.digest == record.summary.digest
        )
    save(dataset.run.store, dataset.target("stage", task.id), record)
    staged = _staged(task, record, change and blaming_row(change, task, before))
    return staged._replace(is_new=written or not is_as_before)


def _staged(task: TaskSource, record: Record, change: Change | None) -> Staged:
    warnings = tuple(map(task.own, (*record.summary.warnings, *record.findings)))
    return Staged(record.summary, warnings, record.folder, record.verdicts, change)


def _change_on_record(opened: Opened, task: TaskSource) -> Change | None:
    if task.id not in opened.staged:
        return None
    if os.path.lexists(f"{opened.output.path}/{task.id}"):
        return Change("change", task.id, "an earlier run built it", *task.place)
    return Change("add", task.id, "it is not in the output", *task.place)


def _task(dataset: DatasetRun, source: Source, task_id: str) -> TaskSource | None:
    """None for a task that `after` or another run has removed since doit was loaded."""
    if task := source.tasks.get(task_id):
        return task
    raise_any(source.problems_of(task_id))
    if dataset.target("stage", task_id) in dataset.run.command.named:
        cure = "`doit list --all stage` shows the targets"
        raise refused("no-tasks", source.folder, f"there is no task {task_id}", help=cure)
    return None


def _write_brief(dataset: DatasetRun, opened: Opened) -> tuple[str, bytes]:
    """A worker may have been started before the output was held, so it is briefed in a file.

    Returns the file, and what tells it from that of an earlier run in this process.
    """
    path, freshness = dataset.output.brief, dataset.look_anew(opened.found.whole)
    freshness.judges.known = dataset.run.known_checks()
    with os_errors("write-failed", path):
        remove(path)
        builder = Builder(freshness.reader, freshness.judges, twins=True)
        Path(path).write_bytes(pickle.dumps((builder, freshness)))
    return path, os.urandom(8)


@lru_cache(maxsize=8)
def _read_brief(path: str, token: bytes) -> tuple[Builder, Freshness]:
    with os_errors("unreadable", path):
        builder, freshness = pickle.loads(Path(path).read_bytes())
    return builder, freshness


def _build(
    brief: tuple[str, bytes], task: TaskSource, digests: dict[tuple[str, object], str]
) -> _Returned:
    builder, freshness = _read_brief(*brief)
    builder.reader.digests |= digests
    build = builder.build(task)
    return _Returned(freshness.record(build), build.written, build.change, build.verdicts)
