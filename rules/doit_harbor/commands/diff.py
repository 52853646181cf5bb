"""`doit diff`, which compares with the last release, a folder or a git revision."""

import glob
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Problem, Refused, os_errors
from harbor_publisher.base.processes import ending
from harbor_publisher.base.reading import lookup
from harbor_publisher.model.changes import Diff
from harbor_publisher.model.layout import MANIFEST
from harbor_publisher.pipeline import Checked, Root
from harbor_publisher.release import against, isolation
from harbor_publisher.release.against import Side, Snapshot
from harbor_publisher.release.dataset import with_blind_spots
from harbor_publisher.release.revision import Checkout, check_out

from ..build import Build
from ..narrowing import matching
from .check import check_dataset

SNAPSHOT_FILE = "DOIT_HARBOR_SNAPSHOT"
"""This environment variable tells `_snapshot` where to write."""


def diff(build: Build) -> None:
    tasks, root = check_dataset(build)
    assert root
    outcome, other = build.outcome, build.run.variables.against
    outcome.headline = f"{count(len(tasks.summaries), 'task')} compared"
    if other and os.path.isdir(folder := os.path.join(build.options.base, other)):
        _diff_with_folder(build, tasks, root, folder)
    elif other:
        _diff_with_revision(build, tasks, root, other)
    elif root.release:  # A release before it has the same diff, and more to say of it.
        outcome.diff = outcome.diff or root.release.diff._replace(title=build.hub_name)
    else:
        outcome.notes.append("it has no lock, so it was not compared")
    outcome.diff = outcome.diff and with_blind_spots(outcome.diff, tasks.summaries)


def _diff_with_folder(build: Build, tasks: Checked, root: Root, folder: str) -> None:
    theirs = against.read_side(folder)
    # The folder does not show which base images its tasks use, so ours are read from disk too.
    ours = {
        id: against.with_next_version(against.read_snapshot(tasks.folder(id)), summary.lock_line)
        for id, summary in tasks.summaries.items()
    }
    declared = set(matching(tasks.source, build.run.variables.reuse))
    build.outcome.diff = _compare(build, root, theirs, ours, declared)
    # Only a folder can have been given out, so only its versions can be in someone's results.
    misleading = against.misleading_versions(theirs, ours, declared)
    build.warn_or_fail(tasks.source.tasks[problem.task].own(problem) for problem in misleading)


def _diff_with_revision(build: Build, tasks: Checked, root: Root, revision: str) -> None:
    run, base = build.run, build.options.base
    with os_errors("write-failed", base):
        checkout = run.once("revision", lambda: check_out(revision, base, run.held))
        theirs = _built_in(checkout, build)
    ours = {id: against.snapshot_of(tasks.plan(id)) for id in tasks.summaries}
    declared = set(matching(tasks.source, build.run.variables.reuse))
    changed_files = tuple(against.changed_files(theirs, _files_of(root)))
    found = _compare(build, root, theirs, ours, declared)
    found = found._replace(commit=checkout.description, files=changed_files)
    if not theirs.tasks:
        advice = "to compare with its tasks, name their folder"
        found = found._replace(note=f"{revision} does not build this dataset; {advice}")
    build.outcome.diff = found


def _compare(
    build: Build, root: Root, theirs: Side, ours: dict[str, Snapshot], declared: set[str]
) -> Diff:
    tasks = list(against.compare(theirs, ours, declared))
    return Diff(tasks, theirs.version, _version_of(root), against.note_of(tasks), build.hub_name)


def misuses(build: Build) -> Iterator[Problem]:
    run = build.run
    has_lock = any(one.options.lock for one in build.all if one.is_asked("diff"))
    if not has_lock and not run.variables.against:
        yield Problem("no-lock", run.dodo, "`doit diff` needs a lock, or against=")
    elif run.variables.against and build.will_release:
        message = "one report cannot hold both a release and a diff with against="
        help = "run `doit diff against=...` and `doit release` one after the other"
        yield Problem("bad-variable", run.dodo, message, help=help)


def write_snapshot(build: Build) -> None:
    """Plan the tasks of a revision, in the second doit that `diff` starts in its files."""
    source = build.find_again().whole
    reader = pipeline.open_reader(source, build.options)
    tasks: dict[str, Snapshot | None] = dict.fromkeys(
        filter(None, (p.task for p in source.problems))
    )

    def plan(task: pipeline.TaskSource) -> pipeline.Compared:
        tasks[task.id] = None
        found, summary = pipeline.plan_and_summarize(reader, build.run.installed, task)
        tasks[task.id] = against.snapshot_of(found)
        return summary, None

    result, _ = pipeline.check_all(source, reader, plan)
    folders = source.folder, *(layer.path for layer in build.options.shared)
    side = Side(dict.fromkeys(source.tasks) | tasks, None, folders=folders)
    if result.root:
        side = side._replace(version=_version_of(result.root), files=_files_of(result.root))
    Path(os.environ.get(SNAPSHOT_FILE, os.devnull)).write_bytes(pickle.dumps(side))


def _built_in(checkout: Checkout, build: Build) -> Side:
    """Return what the commit's own dodo.py builds, which is nothing if it lacks the dataset."""
    run, base = build.run, build.options.base
    folder, snapshot = checkout.path_of(base), Path(checkout.scratch, ".snapshot")
    dodo = os.path.join(folder, os.path.basename(run.dodo))
    if not os.path.isfile(dodo):
        return Side({}, None)
    isolation.require_no_absolute_path(checkout, dodo, generates=bool(build.declared.after))
    given = run.variables.given
    names = given.keys() - (run.variables.ours - {"source"})
    variables = [f"{name}={isolation.moved(checkout, given[name])}" for name in names]
    # As a pattern, the target selects nothing in a dodo.py that has no such dataset.
    target = f"*{glob.escape(build.target('_snapshot'))}"
    command = [sys.executable, "-B", "-P", "-m", "doit", "-f", dodo, "run"]
    command += ["--db-file", f"{checkout.scratch}/.doit.db", target, *variables]
    snapshot.unlink(missing_ok=True)
    rules = str(Path(__file__).parents[1])
    status, log = isolation.run_in(checkout, command, folder, {SNAPSHOT_FILE: str(snapshot)}, rules)
    if status:
        detail = ending(log.replace(f"{folder}/", ""), 15)
        message = f"the dodo.py of commit {checkout.description} cannot build the dataset"
        raise Refused(Problem("bad-revision", run.dodo, message, detail=detail))
    side: Side = pickle.loads(snapshot.read_bytes()) if snapshot.exists() else Side({}, None)
    isolation.require_own_folders(checkout, side.folders)
    return side


def _files_of(root: Root) -> dict[str, object]:
    """Return what is compared of each file at the output's root."""
    files: dict[str, object] = {name: entry.sha256 for name, entry in root.entries.items()}
    if root.manifest and root.manifest.published:
        # The published manifest has the tasks' digests, so it would differ with every task.
        files[MANIFEST] = {key: value for key, value in root.manifest.data.items() if key != "gym"}
    return files


def _version_of(root: Root) -> str | None:
    if root.release:
        return root.release.version
    version = lookup(root.manifest.data, "dataset", "version") if root.manifest else None
    return None if version is None else str(version)
