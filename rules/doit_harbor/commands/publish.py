"""`doit publish` replaces the output, and `doit clean` removes it."""

import os
from collections.abc import Iterator

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import relative

from ..build import Build, once
from ..cache.records import save_record
from ..cache.twins import Twins
from ..report import headlines
from ..stage import open_stage
from .check import check_dataset
from .history import require_no_known_failure
from .record import record_release
from .trial import play


def publish(build: Build) -> None:
    check_dataset(build)
    if build.waits_for_trials("publish"):
        play(build)
    if build.will_release:  # As in `doit publish release`, which is one release.
        record_release(build)
    commit(build)


@once
def commit(build: Build) -> None:
    """Swap the output, in one step, for one that holds the checked tasks."""
    (tasks, root), stage = check_dataset(build), open_stage(build)
    assert root
    outcome, store = build.outcome, build.run.store
    if (trials := build.declared.trials) and not build.will_play:
        outcome.remarks.append(f"trials were not played (on={trials.on!r})")
    require_no_known_failure(build)
    staged = {id: task.change for id, task in stage.tasks.items() if task.change}
    swap = pipeline.Commit(build.output, tasks.summaries, staged, root.entries)
    twins = Twins(tasks, stage.signatures)
    relinked = swap.move(twins)
    outcome.changes, outcome.published = swap.changes, bool(swap.changes)
    outcome.headline_of_failure = ""
    outcome.headline = headlines.output_is_current(outcome, build.run.workdir)

    for id, signature in twins.sign_anew(relinked):
        if record := build.recall(id):
            save_record(store, build.target("stage", id), record._replace(folder=signature))
    removed = [change.entry for change in swap.changes if change.action == "remove"]
    for id in removed:
        store.remove(build.target("stage", id))
    if removed and build.run.variables.source:
        outcome.notes.append(
            "source= replaces the whole dataset, so what it lacks was removed;"
            " to work on some tasks, use `doit check only=...`"
        )
    swap.stamp()
    build.output_digest = swap.digest


def clean(build: Build, dry_run: bool) -> Iterator[str]:
    for message, path in pipeline.clean(build.options, dry_run):
        yield message.format(relative(path, os.getcwd()) if path.startswith("/") else path)
