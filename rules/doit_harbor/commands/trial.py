"""`doit trial`, and the trials that a publish or a release waits for."""

from typing import Any

from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Refused
from harbor_publisher.proof.trials import Trials
from harbor_publisher.proof.verdicts import Verdict

from ..build import Build, once
from ..history import open_trials, use_trials
from ..report import headlines
from .check import check_dataset


def trial(build: Build) -> None:
    play(build)
    build.outcome.headline = headlines.proven(build.outcome, build.outcome.trials, "proven")


@once
def play(build: Build) -> None:
    """Each verdict is saved as it comes, so whatever ends the run, those so far are kept."""
    run, outcome = build.run, build.outcome
    proof, warnings = open_trials(build, check_dataset(build).tasks, run.forced)
    build.warn_or_fail(warnings)
    if run.passes and proof.due():
        run.passes.make()

    def save(verdict: Verdict) -> None:
        run.verdicts("trial").add(build.target("trial"), verdict, at_once=True)
        if run.passes:
            run.passes.write(verdict)

    trials = Trials(proof, build.trials, save, build)
    try:
        trials.play()
    finally:
        use_trials(build, proof)
        outcome.trials = proof.tally()
        outcome.problems += proof.problems()
    may_hide_tasks = bool(build.found.whole.problems or run.variables.source)
    trials.forget_failures(lambda id: may_hide_tasks or id in build.found.whole.tasks)
    build.warn_or_fail(proof.flaky())
    if proof.problems():
        raise Refused()


def why(build: Build) -> str | None:
    if build.run.has_started:
        return "it always runs"
    build.require_no_fault()
    due = reasons(build)
    return f"{count(len(due), 'task')} to play" if due else None


def reasons(build: Build) -> dict[str, Any]:
    """Say why each task would be played."""
    inspection = build.inspection
    checked = inspection.checked()
    due = open_trials(build, checked)[0].reasons()
    for id in due:
        if build.recall(id) and (edit := inspection.why_stale(checked.source.tasks[id])):
            due[id] += f" ({edit})"
    return due
