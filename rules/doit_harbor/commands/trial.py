"""`doit trial`, and the trials that a publish or a release waits for."""

from typing import Any

from harbor_publisher.base.diagnostics import count, some
from harbor_publisher.base.problems import Refused
from harbor_publisher.proof.proving import Proof
from harbor_publisher.proof.trials import Trials, look_up_images
from harbor_publisher.proof.verdicts import Verdict

from ..build import Build, once
from ..history import open_trials, use_trials
from ..report import headlines
from ..settings import trial_options
from .check import check_dataset


def trial(build: Build) -> None:
    play(build)
    build.outcome.headline = headlines.proven(build.outcome, build.outcome.trials, "proven")


@once
def play(build: Build) -> Proof:
    """Play what is due. Each verdict is saved as it comes, so an interrupt loses none."""
    run, outcome = build.run, build.outcome
    proof, warnings = open_trials(build, check_dataset(build).tasks, build.trials, run.forced)
    build.warn_or_fail(warnings)
    # Shards and passes serve a release, so they must agree with it on what is left to play.
    of_all = build.is_asked("release") or bool(run.passes or run.variables.shard)
    unknown = look_up_images(proof, run.once("image digests", dict), of_all)
    if unknown and of_all:
        outcome.notes.append(f"cannot tell which image these tags name now: {some(unknown)}")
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
    build.warn_or_fail(proof.findings())
    if proof.problems():
        raise Refused()
    return proof


@once
def require_no_known_failure(build: Build) -> None:
    """Keep what earlier trials found from being published, even if this run plays nothing."""
    run = build.run
    # A pass with `environment=` does not outweigh a failure in the declared environment.
    declared = trial_options(build.declared.trials, run.variables._replace(environment=None))
    if build.outcome.trials and declared == build.trials:
        build.warn_or_fail(play(build).known_failures())
    elif run.passes or run.verdicts("trial").ledger.by_key:
        proof, warnings = open_trials(build, check_dataset(build).tasks, declared)
        use_trials(build, proof)
        build.warn_or_fail([*warnings, *proof.findings(), *proof.known_failures()])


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
    proof, _ = open_trials(build, checked, build.trials)
    assert proof.inputs
    proof.inputs.look_up_images(proof.cases, {}, ask_registry=False)
    due = proof.reasons()
    for id in due:
        if build.recall(id) and (edit := inspection.why_stale(checked.source.tasks[id])):
            due[id] += f" ({edit})"
    return due
