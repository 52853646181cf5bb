"""`_play:<name>`: each task has passed Harbor's trials, now or before."""

from harbor_publisher.base.diagnostics import count
from harbor_publisher.base.problems import Refused
from harbor_publisher.pipeline import Playing

from ..run import Share
from ..settings import trial_options


def play(share: Share) -> None:
    """Whatever ends it, an interrupt included, the passes so far are kept."""
    playing, outcome = _playing(share), share.outcome
    try:
        playing.play(share.run.forced)
    finally:
        share.keep_verdicts("trial", playing.keys())
        outcome.trials = playing.tally()
        outcome.problems += playing.problems
    if playing.problems:
        raise Refused()


def explain(share: Share) -> str | None:
    if reason := share.first_stale():
        return reason
    unproven = {case.task for case in _playing(share).unproven()}
    return f"{count(len(unproven), 'task')} to play" if unproven else None


def _playing(share: Share) -> Playing:
    trials, passes = trial_options(share.dataset.trials), share.run.verdicts("trial").known
    if share.run.variables.only:
        trials = trials._replace(sample=None)
    return Playing(share.passed(), trials, share.run.installed.version, passes)
