"""`doit grade`, which runs Python verifiers on this machine."""

import os
from functools import partial

from harbor_publisher.base.problems import Refused, refused
from harbor_publisher.proof import grading

from ..build import Build
from ..report import headlines
from .check import check_dataset


def grade(build: Build) -> None:
    tasks = check_dataset(build).tasks
    run, outcome, target = build.run, build.outcome, build.target("grade")
    if run.variables.workspace:
        folder = os.path.join(build.options.base, run.variables.workspace)
        if not (run.variables.only and os.path.isdir(folder)):
            message = "workspace= needs only=, and must name a folder"
            hint = "write `doit grade only=<id> workspace=DIR`; DIR is relative to dodo.py"
            raise refused("bad-variable", run.dodo, message, help=hint)
        outcome.rewards = grading.rewards_for(tasks, build.trials, folder)
        outcome.headline = headlines.no_fault(outcome)
        return
    verdicts = run.verdicts("grade")
    proof = grading.grade_proof(tasks, build.trials, verdicts.ledger, run.forced, build.silence)
    try:
        grading.grade(proof, build.trials, partial(verdicts.add, target), build.show)
    finally:
        verdicts.use(target, proof.keys(), whole=not tasks.source.is_part)
        outcome.grades = proof.tally()
        outcome.problems += proof.problems()
    build.warn_or_fail(proof.findings())
    if proof.problems():
        raise Refused()
    outcome.headline = headlines.proven(outcome, outcome.grades, "graded")
