"""`stage:<name>/<id>`: one task folder, built and checked."""

import os
import pickle
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from harbor_publisher.base.filesystem import remove
from harbor_publisher.base.problems import os_errors, raise_any, refused
from harbor_publisher.model.changes import Change
from harbor_publisher.pipeline import Builder, TaskSource, shared_digests

from ..cache.freshness import Freshness
from ..cache.records import Record, save
from ..run import Share, Work

Returned = tuple[Record, bool, Change | None, dict[str, Any]]
"""By a worker: the record, whether it wrote the folder, the change and the verdicts."""


def why(share: Share, task_id: str) -> str | None:
    task, record = share.source.tasks.get(task_id), share.recall(task_id)
    outcome, failed = share.outcome, len(share.outcome.failed_tasks)
    share.show("building", len(outcome.passed) + failed, outcome.tasks, failed)
    if not task or not record:
        return "no build of it is on record"
    if share.run.forced or (share.validation.needed and not share.wants("_gate")):
        return "it must be checked again"
    proved = share.lookahead.proved(task_id)
    if not proved and (reason := share.freshness.why(task, record, share.folder(task_id))):
        return reason
    _count_in(share, task, record)
    return None


def explain(share: Share, task_id: str) -> str | None:
    task = _task(share, task_id)
    return share.why_stale(task) if task else None


def build(share: Share, task_id: str) -> Work | None:
    if not (task := _task(share, task_id)):
        return None
    raise_any(share.validation.problems(task_id))
    before = None if share.run.forced else share.recall(task_id)
    if before and (record := share.freshness.renewed(task, before, share.folder(task_id))):
        save(share.run.store, share.target("stage", task_id), record)
        _count_in(share, task, record)
        return None
    share.run.harbor()
    if share.run.forced:  # What fails now must not pass later on account of an older verdict.
        for key in record.verdicts if (record := share.recall(task_id)) else ():
            share.run.verdicts("check").known.pop(key, None)
        share.run.store.remove(share.target("stage", task_id))
    digests = shared_digests(share.freshness.reader, task)
    return Work(
        partial(_build, _brief(share), task, digests), partial(_receive, share, task, before)
    )


def _receive(share: Share, task: TaskSource, before: Record | None, value: Returned) -> None:
    record, written, change, verdicts = value
    share.run.verdicts("check").known |= verdicts
    if change:
        if task.row and before and before.origin != task.key and change.action == "change":
            change = change.of_row(*task.place)
        share.staged.add(task.id)
        share.changes[task.id] = change
    else:
        share.staged.discard(task.id)
    if before and before.folder.timeless == record.folder.timeless != 0:  # It keeps its twin.
        folders = dict.fromkeys([*record.folder.folders, *before.folder.folders])
        record = record._replace(folder=record.folder._replace(folders=(*folders,)[:2]))
    same = before and (before.tools, before.built.digest) == (record.tools, record.built.digest)
    if written or not same:
        share.outcome.built.append(task.id)
    save(share.run.store, share.target("stage", task.id), record)
    _count_in(share, task, record)


def _count_in(share: Share, task: TaskSource, record: Record) -> None:
    share.outcome.passed[task.id] = record.built
    share.signatures[task.id] = record.folder
    share.verdicts.update(record.verdicts)
    share.warn(map(task.own, record.built.warnings))


def _task(share: Share, task_id: str) -> TaskSource | None:
    """None for a task that `after` or another run has removed since doit was loaded."""
    source = share.source
    if task := source.tasks.get(task_id):
        return task
    raise_any(source.problems_of(task_id))
    if share.target("stage", task_id) in share.run.named:
        cure = "`doit list --all stage` shows the targets"
        raise refused("no-tasks", source.folder, f"there is no task {task_id}", help=cure)
    return None


# A worker may have been started before the lock was taken, so it is told of the dataset in a file.


@lru_cache(maxsize=8)
def _brief(share: Share) -> tuple[str, bytes]:
    """The file, and what tells it from that of an earlier run in this process."""
    path, freshness = share.output.brief, share.look_anew()
    freshness.judges.known = {} if share.run.forced else share.run.verdicts("check").known
    share.saving.callback(share.keep_verdicts, "check", share.verdicts)
    with os_errors("write-failed", path):
        remove(path)
        builder = Builder(freshness.reader, freshness.judges, twins=True)
        Path(path).write_bytes(pickle.dumps((builder, freshness)))
    return path, os.urandom(8)


@lru_cache(maxsize=8)
def _briefed(path: str, token: bytes) -> tuple[Builder, Freshness]:
    with os_errors("unreadable", path):
        builder, freshness = pickle.loads(Path(path).read_bytes())
    return builder, freshness


def _build(
    brief: tuple[str, bytes], task: TaskSource, digests: dict[tuple[str, object], str]
) -> Returned:
    builder, freshness = _briefed(*brief)
    builder.reader.digests |= digests
    result = builder.build(task)
    return freshness.record(result), result.written, result.change, result.verdicts
