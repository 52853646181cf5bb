"""`doit trial`, and the trials that a publish or a release waits for."""

import atexit
import os
from collections.abc import Iterator
from typing import Any

from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Problem, Refused
from harbor_publisher.proof.proving import Proof
from harbor_publisher.proof.trials import Trials
from harbor_publisher.proof.verdicts import Verdict

from ..build import Build, once
from ..report import headlines
from .demands import require_demands
from .history import open_proof, open_trials, use_trials

_MANY_ROWS = 100


def trial(build: Build) -> None:
    play(build)
    build.outcome.headline = headlines.proven(build.outcome, build.outcome.trials, "proven")


@once
def play(build: Build) -> Proof:
    """Play what is due. Each verdict is saved as it comes, so an interrupt loses none."""
    run, outcome = build.run, build.outcome
    require_demands(build)
    proof = open_proof(build)
    for line in _announcements(build, proof):
        build.say(line)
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


def _announcements(build: Build, proof: Proof) -> Iterator[str]:
    """Say what the trials will cost, while there is still time to stop them."""
    if not (due := proof.due()):
        return
    ids = {case.task for case in due}
    source, summaries = proof.checked.source, proof.checked.summaries
    yield f"playing {count(sum(due.values()), 'trial')} of {count(len(ids), 'task')}"
    rows = sum(source.tasks[id].row is not None for id in ids)
    if rows > _MANY_ROWS and not build.trials.sample:
        yield f'{rows:,} of them are rows; Trials(sample=20, on="release") plays 20 of a template'
    warnings = (source.tasks[id].own(one) for id in ids for one in summaries[id].warnings)
    if nameless := build.silence.rest(one for one in warnings if one.code == "unversioned-task"):
        yield (
            f"a release needs a name for {len(nameless):,} of them, and a new name replays a task:"
            ' set Dataset(org="my-org") before you pay for trials'
        )


def misuses(build: Build) -> Iterator[Problem]:
    run, name = build.run, build.run.variables.against
    if name and build.is_asked("publish", "release"):
        message = "with against=, trials leave out tasks that a publish or a release would give out"
        help = "run `doit trial against=...` by itself"
        yield Problem("bad-variable", run.dodo, message, help=help)
    elif name and os.path.isdir(os.path.join(build.options.base, name)):
        message = f"against={name} is a folder, but trials are compared only with a git revision"
        help = "name a revision; for a branch with a folder's name, write against=heads/<name>"
        yield Problem("bad-variable", run.dodo, message, help=help)


def why(build: Build) -> str | None:
    if build.run.has_started:
        return "it always runs"
    build.require_no_fault()
    due = reasons(build)
    return f"{count(len(due), 'task')} to play" if due else None


def reasons(build: Build) -> dict[str, Any]:
    """Say why each task would be played."""
    atexit.register(build.run.held.close)  # `doit info` starts no run that would end.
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
