"""A release is written into the lock before the output changes.

The built tasks have their next versions, which nobody may see until the lock has reserved them.
"""

from harbor_publisher.model.changes import Proven
from harbor_publisher.release.against import with_files
from harbor_publisher.release.dataset import Release, with_blind_spots
from harbor_publisher.release.versions import facts_after_release

from ..build import Build, once
from ..cache.records import save_record
from ..report.notes import trials_note
from ..stage import open_stage
from .check import check_dataset
from .demands import require_demands
from .history import declared_proof, open_proof, require_no_known_failure
from .trial import play


@once
def record_release(build: Build) -> None:
    """Demand all that a release needs, and write the lock if the dataset has one."""
    (tasks, root), outcome = check_dataset(build), build.outcome
    assert root
    require_demands(build)
    if build.waits_for_trials("release"):
        play(build)
    require_no_known_failure(build)
    proof = open_proof(build) if build.will_play else declared_proof(build)
    tally = proof.tally()
    proven = Proven(tally.passed, sum(tally.not_run.values()), tally.allowed, proof.excused())
    if not root.release:
        outcome.notes += ["it has no lock, so it was only published", trials_note(proven)]
        return
    diff = with_blind_spots(root.release.diff, tasks.summaries)
    diff = with_files(diff, root.release.before, build.output.path, tasks.folder)
    root.release.record(build.options.lock)
    outcome.headline_of_failure = (
        f"the lock has the release {root.release.version}, but publishing it failed;"
        " run `doit publish`"
    )
    outcome.diff, outcome.released = diff._replace(title=build.hub_name, proven=proven), True
    _update_records(build, root.release)


def _update_records(build: Build, release: Release) -> None:
    """Note the new lock in the records, or the next run would read each released task again."""
    stage = open_stage(build)
    for id in (change.task for change in release.diff.tasks):
        if id in stage.tasks and (record := build.recall(id)):
            facts = facts_after_release(release.after.tasks[id])
            record = stage.freshness.with_facts(record, facts)
            save_record(build.run.store, build.target("stage", id), record)
