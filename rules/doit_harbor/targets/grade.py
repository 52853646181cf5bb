"""`grade:<name>`: Python verifiers, run on this machine."""

import os

from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Refused, refused
from harbor_publisher.pipeline import Grading

from ..run import Share
from ..settings import trial_options


def grade(share: Share) -> None:
    grading, outcome, variables = _grading(share), share.outcome, share.run.variables
    if variables.workspace:
        folder = os.path.join(share.options.base, variables.workspace)
        if not (variables.only and os.path.isdir(folder)):
            message = "workspace= needs only=, and must name a folder"
            cure = "write `doit grade only=<id> workspace=DIR`; DIR is relative to dodo.py"
            raise refused("bad-variable", share.run.dodo, message, help=cure)
        outcome.rewards = grading.rewards_for(folder)
    else:
        try:
            grading.grade(share.run.forced)
        finally:
            share.keep_verdicts("grade", set(grading.keys.values()))
            outcome.grades = grading.tally()
    if grading.problems:
        raise Refused(*grading.problems)


def explain(share: Share) -> str | None:
    if reason := share.first_stale():
        return reason
    unproven = _grading(share).unproven()
    return f"{count(len(unproven), 'task')} to grade" if unproven else None


def _grading(share: Share) -> Grading:
    known = share.run.verdicts("grade").known
    return Grading(share.passed(), trial_options(share.dataset.trials), known)
