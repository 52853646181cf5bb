"""`grade:<name>`: Python verifiers, run on this machine."""

import os
from functools import partial

from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Refused, refused
from harbor_publisher.proof import grading

from ..handed import Gated
from ..run import DatasetRun


def grade(dataset: DatasetRun, gated: Gated) -> None:
    run, outcome, target = dataset.run, dataset.outcome, dataset.target("grade")
    if run.variables.workspace:
        folder = os.path.join(dataset.options.base, run.variables.workspace)
        if not (run.variables.only and os.path.isdir(folder)):
            message = "workspace= needs only=, and must name a folder"
            cure = "write `doit grade only=<id> workspace=DIR`; DIR is relative to dodo.py"
            raise refused("bad-variable", run.dodo, message, help=cure)
        outcome.rewards = grading.rewards_for(gated.checked, folder)
        return
    verdicts = run.verdicts("grade")
    proof = grading.grade_proof(gated.checked, dataset.trials, verdicts.ledger, run.command.forced)
    try:
        grading.grade(proof, dataset.trials, partial(verdicts.add, target), dataset.show)
    finally:
        verdicts.use(target, proof.keys(), whole=not gated.checked.source.is_part)
        outcome.grades = proof.tally()
        outcome.problems += proof.problems()
    if proof.problems():
        raise Refused()


def explain(dataset: DatasetRun) -> str | None:
    ledger = dataset.run.verdicts("grade").ledger
    reasons = grading.grade_proof(
        dataset.inspection.checked(), dataset.trials, ledger, False
    ).reasons()
    return f"{count(len(reasons), 'task')} to grade" if reasons else None
