"""`doit diff`, which compares with the last release, a folder or a git revision."""

import os
from collections.abc import Iterator

from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Problem, raise_any
from harbor_publisher.model.changes import Diff
from harbor_publisher.pipeline import Checked, Root
from harbor_publisher.release import against
from harbor_publisher.release.against import Side, Snapshot
from harbor_publisher.release.dataset import with_blind_spots

from ..build import Build
from ..narrowing import matching
from .check import check_dataset
from .revision import files_of, read_revision, version_of


def diff(build: Build) -> None:
    tasks, root = check_dataset(build)
    assert root
    outcome, other = build.outcome, build.run.variables.against
    outcome.headline = f"{count(len(tasks.summaries), 'task')} compared"
    if other and os.path.isdir(folder := os.path.join(build.options.base, other)):
        _diff_with_folder(build, tasks, root, folder)
    elif other:
        _diff_with_revision(build, tasks, root, other)
    elif build.will_release:
        return  # The release has the same diff, and more to say of it.
    elif release := root.release:
        found = against.with_files(release.diff, release.before, build.output.path, tasks.folder)
        _report(build, tasks, found)
    else:
        outcome.notes.append("it has no lock, so it was not compared")


def _report(build: Build, tasks: Checked, found: Diff) -> None:
    build.outcome.diff = with_blind_spots(found, tasks.summaries)._replace(title=build.hub_name)


def _diff_with_folder(build: Build, tasks: Checked, root: Root, folder: str) -> None:
    theirs = against.read_side(folder)
    # The folder does not show which base images its tasks use, so ours are read from disk too.
    ours = {
        id: against.with_next_version(against.read_snapshot(tasks.folder(id)), summary.lock_line)
        for id, summary in tasks.summaries.items()
    }
    declared = set(matching(tasks.source, build.run.variables.reuse))
    _report(build, tasks, _compare(root, theirs, ours, declared))
    # Only a folder can have been given out, so only its versions can be in someone's results.
    misleading = against.misleading_versions(theirs, ours, declared)
    build.warn_or_fail(tasks.source.tasks[problem.task].own(problem) for problem in misleading)


def _diff_with_revision(build: Build, tasks: Checked, root: Root, revision: str) -> None:
    commit, theirs, problems = read_revision(build, revision)
    if not build.is_asked("trial"):  # A pull request that mends its base must be able to pass.
        raise_any(problems)
    ours = {id: against.snapshot_of(tasks.plan(id)) for id in tasks.summaries}
    declared = set(matching(tasks.source, build.run.variables.reuse))
    changed_files = tuple(against.changed_files(theirs, files_of(root)))
    found = _compare(root, theirs, ours, declared)
    found = found._replace(commit=commit, files=changed_files)
    if not theirs.tasks:
        advice = "to compare with its tasks, name their folder"
        found = found._replace(note=f"{revision} does not build this dataset; {advice}")
    _report(build, tasks, found)


def _compare(root: Root, theirs: Side, ours: dict[str, Snapshot], declared: set[str]) -> Diff:
    tasks = list(against.compare(theirs, ours, declared))
    return Diff(tasks, theirs.version, version_of(root), against.note_of(tasks))


def misuses(build: Build) -> Iterator[Problem]:
    run = build.run
    has_lock = any(one.options.lock for one in build.all if one.is_asked("diff"))
    if not has_lock and not run.variables.against:
        yield Problem("no-lock", run.dodo, "`doit diff` needs a lock, or against=")
    elif run.variables.against and build.will_release:
        message = "one report cannot hold both a release and a diff with against="
        help = "run `doit diff against=...` and `doit release` one after the other"
        yield Problem("bad-variable", run.dodo, message, help=help)
