"""A case is one attempt at a task. This module lists the cases and checks their rewards."""

import hashlib
import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..base.problems import Problem
from ..base.silence import Silence
from ..model import keys
from ..options import TrialOptions
from ..pipeline import Checked
from ..source.discover import Source


class Case(NamedTuple):
    task: str
    role: str
    """The oracle must reach the passing reward. nop, example and wrong/<name> must not."""
    key: str
    """Digest of the settings and files that the verdict depends on."""

    @property
    def kind(self) -> str:
        """One of oracle, nop, example and wrong."""
        return self.role.partition("/")[0]

    @property
    def answer(self) -> str:
        """The name of a wrong answer."""
        return self.role.partition("/")[2]


def cases_of(checked: Checked, task_id: str, conditions: str, silence: Silence) -> list[Case]:
    """List a task's cases. `conditions` has the settings that their verdicts depend on."""
    views = dict(checked.summaries[task_id].views)
    if "example" in views and silence.allows(example_passes(checked, task_id)):
        del views["example"]
    return [
        Case(task_id, role, keys.case(conditions, role.partition("/")[0], view))
        for role, view in views.items()
    ]


def example_passes(checked: Checked, task_id: str) -> Problem:
    path, line = checked.summaries[task_id].example_place
    message = "the instruction's example, pasted into the output file, earns the passing reward"
    problem = Problem("example-passes", path, message, line, entry="instruction.md")
    return checked.source.tasks[task_id].own(problem)


def choose(
    source: Source, trials: TrialOptions, skipped: Mapping[str, str] = {}
) -> tuple[list[str], dict[str, str]]:
    """Return the ids of the tasks to play, and why each other task is left out, as in `skipped`."""
    size = None if source.is_part else trials.sample
    chosen: list[str] = []
    left_out = dict(skipped)
    rows: dict[str, list[str]] = {}
    for task in (task for task in source.tasks.values() if task.id not in skipped):
        if any(fnmatchcase(task.id, pattern) for pattern in trials.exclude):
            left_out[task.id] = "excluded"
        elif task.row and size:
            rows.setdefault(task.folder, []).append(task.id)
        else:
            chosen.append(task.id)
    for ids in rows.values():
        # With a hash, adding, removing or moving other rows hardly changes the sample.
        ids.sort(key=lambda id: hashlib.sha256(os.fsencode(id)).digest())
        chosen += ids[:size]
        left_out |= dict.fromkeys(ids[size:], "outside the sample")
    return chosen, left_out


def shard_of(source: Source, trials: TrialOptions, number: int, shards: int) -> Source:
    """The chosen tasks are dealt round-robin, in an order on which all machines agree."""
    chosen = sorted(choose(source, trials)[0], key=os.fsencode)
    tasks = {id: source.tasks[id] for id in chosen[number - 1 :: shards]}
    return source._replace(tasks=tasks, is_part=True)


def reward_in(rewards: dict[str, Any], key: str | None) -> float | None:
    """Pick the reward that counts: the one under `key`, or else "reward" or the only one."""
    value = rewards.get(key or (next(iter(rewards)) if len(rewards) == 1 else "reward"))
    return value if isinstance(value, int | float) and value == value else None


def check_reward(
    case: Case, who: str, rewards: dict[str, Any], options: TrialOptions
) -> Problem | None:
    """Return a problem unless the oracle reached the passing reward, or another case did not."""
    passing, reward = options.reward, reward_in(rewards, options.reward_key)
    if reward is None and rewards:
        message = f"the verifier gave no reward named {options.reward_key or 'reward'!r} to {who}"
        hint = "name the key with Trials(reward_key=...)"
        return Problem("no-reward", "", message, help=hint, detail=f"rewards: {rewards}")
    if reward is None:
        return Problem("no-reward", "", f"the verifier gave no reward to {who}")
    if case.role == "oracle" and reward < passing:
        hint = f"fix the solution or the verifier; if that reward passes, set Trials({reward=})"
        message = f"{who} scored {reward:g}, below {passing:g}"
        return Problem("oracle-failed", "", message, help=hint if reward > 0 else "")
    if case.role != "oracle" and reward >= passing:
        message = f"{who} scored {reward:g}, which is a passing reward"
        return Problem(f"{case.kind}-passed", "", message)
    return None
