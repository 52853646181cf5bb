"""A release is written into the lock before the output changes.

The built tasks have their next versions, which nobody may see until the lock has reserved them.
"""

from harbor_publisher.release.dataset import Release
from harbor_publisher.release.git_checks import check_release
from harbor_publisher.release.versions import facts_after_release, highest_versions

from ..build import Build, once
from ..cache.records import save_record
from ..history import open_trials
from ..stage import open_stage
from .check import check_dataset
from .images import require_pins
from .trial import play, require_no_known_failure


@once
def record_release(build: Build) -> None:
    """Demand all that a release needs, and write the lock if the dataset has one."""
    (tasks, root), outcome = check_dataset(build), build.outcome
    assert root
    require_pins(build, tasks)
    if root.release:  # This comes before the trials, which cost more.
        outcome.notes += check_release(root.release, build.options, highest_versions(tasks.reader))
    if build.waits_for_trials("release"):
        play(build)
    require_no_known_failure(build)
    if not root.release:
        outcome.notes.append("it has no lock, so it was only published")
        return
    tally = outcome.trials or open_trials(build, tasks, build.trials)[0].tally()
    not_played = sum(tally.not_run.values()), len(tasks.summaries)
    root.release.record(build.options.lock)
    outcome.diff = root.release.diff._replace(title=build.hub_name, not_played=not_played)
    outcome.released = True
    _update_records(build, root.release)
    outcome.headline_of_failure = (
        f"the lock has the release {root.release.version}, but publishing it failed;"
        " run `doit publish`"
    )


def _update_records(build: Build, release: Release) -> None:
    """Note the new lock in the records, or the next run would read each released task again."""
    stage = open_stage(build)
    for id in (change.task for change in release.diff.tasks):
        if id in stage.tasks and (record := build.recall(id)):
            facts = facts_after_release(release.after.tasks[id])
            record = stage.freshness.with_facts(record, facts)
            save_record(build.run.store, build.target("stage", id), record)
