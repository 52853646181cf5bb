"""Which tasks are played, and what a pass rests on."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase

from ..base.values import Built
from ..options import TrialOptions
from ..source.discover import Source


def choose(
    source: Source, built: Mapping[str, Built], trials: TrialOptions
) -> tuple[list[str], Counter[str]]:
    """The ids of the tasks to play, and the number of others by reason."""
    chosen: list[str] = []
    left_out: Counter[str] = Counter()
    rows: dict[str, list[str]] = {}
    for task in source.tasks.values():
        if any(fnmatchcase(task.id, pattern) for pattern in trials.exclude):
            left_out["excluded"] += 1
        elif not built[task.id].solvable:
            left_out["no solution"] += 1
        else:
            (rows.setdefault(task.folder, []) if task.row else chosen).append(task.id)
    for ids in rows.values():
        # By a hash of the id, so that adding, removing or moving other rows hardly changes it.
        sample = sorted(ids, key=lambda id: hashlib.sha256(os.fsencode(id)).digest())
        chosen += sample[: trials.sample]
        left_out["outside the sample"] += len(sample[trials.sample or len(ids) :])
    return chosen, +left_out


def conditions(trials: TrialOptions, harbor: str | None) -> str:
    """All that a pass rests on, other than the task and the agent."""
    settings = [trials.environment, trials.environment_args, trials.reward, trials.reward_key]
    return json.dumps([*settings, harbor], sort_keys=True)


def pass_key(conditions: str, agent: str, digest: str) -> str:
    return hashlib.sha256(f"{conditions}{agent}{digest}".encode()).hexdigest()[:24]
