"""`_play:<name>`: each task has passed Harbor's trials, now or before."""

from typing import Any

from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Refused
from harbor_publisher.proof.trials import Trials
from harbor_publisher.proof.verdicts import Verdict

from ..handed import Gated
from ..history import open_trials, use_trials
from ..run import DatasetRun


def gates_publish(dataset: DatasetRun) -> bool:
    return bool(dataset.declared.trials and dataset.declared.trials.on == "publish")


def gates_release(dataset: DatasetRun) -> bool:
    return bool(dataset.declared.trials and dataset.declared.trials.on != "request")


def play(dataset: DatasetRun, gated: Gated) -> None:
    """Each verdict is saved as it comes, so whatever ends the run, those so far are kept."""
    run, outcome = dataset.run, dataset.outcome
    proof, warnings = open_trials(dataset, gated.checked, run.command.forced)
    dataset.warn_or_fail(warnings)
    if run.passes and proof.due():
        run.passes.make()

    def save(verdict: Verdict) -> None:
        run.verdicts("trial").add(dataset.target("trial"), verdict, at_once=True)
        if run.passes:
            run.passes.write(verdict)

    trials = Trials(proof, dataset.trials, save, dataset)
    try:
        trials.play()
    finally:
        use_trials(dataset, proof)
        outcome.trials = proof.tally()
        outcome.problems += proof.problems()
    may_hide_tasks = bool(gated.whole.problems or run.variables.source)
    trials.forget_failures(lambda id: may_hide_tasks or id in gated.whole.tasks)
    dataset.warn_or_fail(proof.flaky())
    if proof.problems():
        raise Refused()


def explain(dataset: DatasetRun) -> str | None:
    reasons = info(dataset)
    return f"{count(len(reasons), 'task')} to play" if reasons else None


def info(dataset: DatasetRun) -> dict[str, Any]:
    """Why each task would be played."""
    inspection = dataset.inspection
    checked = inspection.checked()
    reasons = open_trials(dataset, checked)[0].reasons()
    for id in reasons:
        if dataset.recall(id) and (edit := inspection.why_stale(checked.source.tasks[id])):
            reasons[id] += f" ({edit})"
    return reasons
