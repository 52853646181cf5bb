"""`doit check` builds and checks the tasks. The other commands start with the same step."""

from collections import Counter
from typing import NamedTuple

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Refused, collecting
from harbor_publisher.images.floating import floating_notes
from harbor_publisher.model import keys
from harbor_publisher.model.entries import sha256_of
from harbor_publisher.model.layout import MANIFEST
from harbor_publisher.pipeline import Checked, Root

from ..build import Build, once
from ..requirements import name_clashes, namesakes, unused_bases, version_clashes
from ..stage import Stage, open_stage

_MANIFESTS = "harbor-manifests:"
"""Under this key, the row of `check:<dataset>` lists the manifests that Harbor has accepted."""
_MANIFESTS_KEPT = 50


class CheckedDataset(NamedTuple):
    """Every task has passed, and so has the dataset as a whole."""

    tasks: Checked
    root: Root | None
    """The dataset's own files, or None if the run is about a part of it."""


def stage(build: Build) -> None:
    staged = open_stage(build)
    staged.finish()
    source = build.found.selected
    if source.problems or len(staged.tasks) < len(source.tasks):
        raise Refused(*source.problems)


def check(build: Build) -> None:
    check_dataset(build)


@once
def check_dataset(build: Build) -> CheckedDataset:
    """Check the whole dataset, even if a task has failed, so that one run reports every fault."""
    stage, source, outcome = open_stage(build), build.found.selected, build.outcome
    stage.finish()
    built = {id: task.summary for id, task in stage.tasks.items()}
    reader = stage.freshness.reader
    summaries, root, problems, _ = pipeline.check_whole(source, built, reader, stage.validation)
    for id in built.keys() - summaries.keys():
        outcome.fail(id)
    _keep_verdicts(build, stage)
    if root:
        problems += version_clashes(build, source, summaries)
        with collecting(problems):
            _check_manifest(build, root)
    if problems or len(summaries) < len(source.tasks):
        raise Refused(*problems)

    outcome.pins = Counter(task.images.state for task in summaries.values() if task.images)
    outcome.notes += floating_notes(summaries)
    if root:
        outcome.manifest_note, outcome.root_files = root.note, set(root.entries)
        clashes = [*namesakes(build), *name_clashes(build, source, summaries)]
        build.warn_or_fail([*root.warnings, *clashes, *unused_bases(build, summaries)])
    if build.strict and build.has_warned:
        raise Refused()

    def is_intact(id: str) -> bool:
        digest, folder = summaries[id].digest, build.output.newest_build(id)
        return bool(stage.freshness.built_folder(digest, stage.signatures[id], folder))

    tasks = Checked(source, reader, summaries, build.output.newest_build, is_intact)
    return CheckedDataset(tasks, root)


def _keep_verdicts(build: Build, stage: Stage) -> None:
    """Mark these results as in use, so that pruning keeps them."""
    if build.run.has_read("check"):
        used = {key for task in stage.tasks.values() for key in task.verdicts}
        is_whole = len(stage.tasks) == len(build.found.whole.tasks)
        build.run.verdicts("check").use(build.target("check"), used, is_whole)


def _check_manifest(build: Build, root: Root) -> None:
    run, target = build.run, build.target("check")
    if entry := root.entries.get(MANIFEST):
        key = keys.harbor_check(run.installed, sha256_of(entry))
        passed = run.store.get(target, _MANIFESTS) or []
        if run.forced or key not in passed:
            passed = [other for other in passed if other != key]
            run.store.set(target, _MANIFESTS, passed)  # If it fails now, no older pass may count.
            pipeline.check_manifest(run.harbor(), root)
            run.store.set(target, _MANIFESTS, [key, *passed][:_MANIFESTS_KEPT])
