"""What the revision of `against=` builds, which a second doit finds out in its checkout."""

import glob
import os
import pickle
import sys
from pathlib import Path
from typing import NamedTuple

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Problem, Refused, collecting, os_errors
from harbor_publisher.base.processes import ending
from harbor_publisher.base.reading import lookup
from harbor_publisher.model.layout import MANIFEST
from harbor_publisher.pipeline import Checked, Root
from harbor_publisher.proof.affected import trial_digests, unaffected
from harbor_publisher.release import against, isolation
from harbor_publisher.release.against import Side, Snapshot
from harbor_publisher.release.revision import Checkout, check_out

from ..build import Build

SNAPSHOT_FILE = "DOIT_HARBOR_SNAPSHOT"
"""The environment variable that tells `_snapshot` where to write."""


class Revision(NamedTuple):
    commit: str
    """The commit as a report names it."""
    side: Side
    problems: list[Problem]
    """Why the commit could not be built. It has no tasks then."""


def read_revision(build: Build, name: str) -> Revision:
    """Build the dataset as it was when this branch left the revision, once for all commands."""
    run, base = build.run, build.options.base

    def read() -> Revision:
        side = Side({}, None)
        problems: list[Problem] = []
        with os_errors("write-failed", base):
            checkout = run.once("checkout", lambda: check_out(name, base, run.held))
            with collecting(problems):
                side = _built_in(checkout, build)
        return Revision(checkout.description, side, problems)

    return run.once(f"revision of {build.name}", read)


def not_to_play(build: Build, checked: Checked) -> dict[str, str]:
    """Say why `trial against=` leaves each task out. `diff against=` alone leaves out none."""
    run, name = build.run, build.run.variables.against
    if not name or (run.has_started and not build.is_asked("trial")):
        return {}
    commit, side, problems = read_revision(build, name)
    if not side.tasks:
        cause = f"commit {commit} has no dodo.py with this dataset"
        if problems:
            lines = problems[0].detail.splitlines()
            told = [line for line in lines if line.startswith("error[")][:1] or lines[-1:]
            cause = ": ".join([problems[0].message, *told])
        build.outcome.notes.append(note := f"every task counts as changed: {cause}")
        build.say(note)  # There is still time to stop the trials.
    elif not build.is_asked("diff"):
        build.outcome.notes.append(f"compared with commit {commit}")
    now = _trial_digests(build, checked)
    return unaffected(checked, build.trials, side.trials, now, run.variables.shard)


def write_snapshot(build: Build) -> None:
    """Plan the tasks of a revision. This is the command that the second doit runs."""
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
    planned = Checked(source, reader, result.summaries, lambda id: "", lambda id: False)
    side = Side(
        dict.fromkeys(source.tasks) | tasks,
        result.root and version_of(result.root),
        result.root and files_of(result.root),
        folders=(source.folder, *(layer.path for layer in build.options.shared)),
        trials=_trial_digests(build, planned),
    )
    Path(os.environ.get(SNAPSHOT_FILE, os.devnull)).write_bytes(pickle.dumps(side))


def _trial_digests(build: Build, checked: Checked) -> dict[str, str]:
    """Use the declared settings, since `environment=` is no change that the branch has made."""
    return trial_digests(checked, build.declared_trials, build.silence)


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


def files_of(root: Root) -> dict[str, object]:
    """Return what is compared of each file at the output's root."""
    files: dict[str, object] = {name: entry.sha256 for name, entry in root.entries.items()}
    if root.manifest and root.manifest.published:
        # The published manifest has the tasks' digests, so it would differ with every task.
        files[MANIFEST] = {key: value for key, value in root.manifest.data.items() if key != "gym"}
    return files


def version_of(root: Root) -> str | None:
    if root.release:
        return root.release.version
    version = lookup(root.manifest.data, "dataset", "version") if root.manifest else None
    return None if version is None else str(version)
