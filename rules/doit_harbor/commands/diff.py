"""`doit diff`, which compares with the last release, a folder or a git revision."""

import glob
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Problem, Refused, os_errors
from harbor_publisher.base.processes import ending, run_tied
from harbor_publisher.base.reading import lookup
from harbor_publisher.model.changes import Diff
from harbor_publisher.release import against
from harbor_publisher.release.against import Side, Snapshot
from harbor_publisher.release.revision import check_out

from ..build import Build
from ..narrowing import matching
from .check import check_dataset

SNAPSHOT_FILE = "DOIT_HARBOR_SNAPSHOT"
"""The environment variable that tells `_snapshot` where to write."""


def diff(build: Build) -> None:
    checked, root = check_dataset(build)
    assert root
    build.outcome.headline = f"{count(len(checked.summaries), 'task')} compared"
    other = build.run.variables.against
    if not other:
        if root.release:
            build.outcome.diff = root.release.diff
        else:
            build.outcome.notes.append("it has no lock, so it was not compared")
        return
    folder = os.path.join(build.options.base, other)
    is_folder = os.path.isdir(folder)
    theirs = against.read_side(folder) if is_folder else _built_at(build, other)

    def snapshot(id: str) -> Snapshot:
        # A folder does not show which base images its tasks were played on.
        return (
            against.read_snapshot(checked.folder(id))
            if is_folder
            else against.snapshot_of(checked.plan(id))
        )

    ours = {id: snapshot(id) for id in checked.summaries}
    declared = set(matching(checked.source, build.run.variables.reuse))
    tasks = list(against.compare(theirs, ours, declared))
    note = against.note_of(tasks)
    if not theirs.tasks:
        note = f"{other} does not build this dataset; to compare with its tasks, name their folder"
    build.outcome.diff = Diff(tasks, theirs.version, _version_of(root), note)
    if is_folder:  # What a revision builds was never released, so no result has its versions.
        found = against.misleading_versions(theirs, ours, declared)
        build.warn_or_fail(checked.source.tasks[problem.task].own(problem) for problem in found)


def misuses(build: Build) -> Iterator[Problem]:
    run = build.run
    has_lock = any(one.options.lock for one in build.all if one.is_asked("diff"))
    if not has_lock and not run.variables.against:
        yield Problem("no-lock", run.dodo, "`doit diff` needs a lock, or against=")


def write_snapshot(build: Build) -> None:
    """Plan the tasks of a revision, in the second doit that `diff` starts in its files."""
    source = build.find_after_generators().whole
    reader = pipeline.open_reader(source, build.options)
    tasks: dict[str, Snapshot | None] = dict.fromkeys(
        filter(None, (p.task for p in source.problems))
    )

    def plan(task: pipeline.TaskSource) -> pipeline.Compared:
        tasks[task.id] = None
        found, summary = pipeline.plan_and_summarize(reader, build.run.installed, task)
        tasks[task.id] = against.snapshot_of(found)
        return summary, None

    judged, _ = pipeline.judge_all(source, reader, plan)
    side = Side(dict.fromkeys(source.tasks) | tasks, judged.root and _version_of(judged.root))
    Path(os.environ.get(SNAPSHOT_FILE, os.devnull)).write_bytes(pickle.dumps(side))


def _built_at(build: Build, revision: str) -> Side:
    """What the revision's own dodo.py builds; nothing if it lacks that, or the dataset."""
    run, base = build.run, build.options.base

    def files() -> tuple[str, str]:
        scratch = tempfile.TemporaryDirectory(prefix="doit-harbor-", ignore_cleanup_errors=True)
        top = run.held.enter_context(scratch)
        return top, check_out(revision, base, top)

    with os_errors("write-failed", base):
        top, folder = run.once("revision", files)
        dodo, snapshot = os.path.join(folder, os.path.basename(run.dodo)), Path(top, ".snapshot")
        snapshot.unlink(missing_ok=True)
        if not os.path.isfile(dodo):
            return Side({}, None)
        given, source = run.variables.given, run.variables.source
        variables = [f"{name}={given[name]}" for name in given.keys() - run.variables.ours]
        if source:  # A path from the root would lead back to the work tree.
            variables.append(f"source={os.path.relpath(os.path.join(base, source), base)}")
        # As a pattern, it selects nothing in a dodo.py that has no such dataset.
        target = f"*{glob.escape(build.target('_snapshot'))}"
        command = [sys.executable, "-B", "-P", "-m", "doit", "-f", dodo, "run"]
        command += ["--db-file", f"{top}/.doit.db", target, *variables]
        status, log = run_tied(command, cwd=folder, env=os.environ | {SNAPSHOT_FILE: str(snapshot)})
    if status:
        detail = ending(log.replace(f"{folder}/", ""), 15)
        message = f"the dodo.py of {revision} cannot build the dataset"
        raise Refused(Problem("bad-revision", run.dodo, message, detail=detail))
    side: Side = pickle.loads(snapshot.read_bytes()) if snapshot.exists() else Side({}, None)
    return side


def _version_of(root: pipeline.Root) -> str | None:
    if root.release:
        return root.release.version
    version = lookup(root.manifest.data, "dataset", "version") if root.manifest else None
    return None if version is None else str(version)
