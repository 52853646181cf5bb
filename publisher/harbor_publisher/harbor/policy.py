"""Which trials are played, and what a pass rests on."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from stat import S_IFMT, S_ISDIR, S_IXUSR
from typing import NamedTuple

from ..base.reading import lookup
from ..model.entries import Content, content_digest
from ..model.plan import Plan
from ..model.summary import Summary
from ..options import TrialOptions
from ..source.discover import Source


class Case(NamedTuple):
    """One trial that a task must pass."""

    task: str
    role: str
    """The oracle, which must reach the passing reward; or nop or wrong/<name>, which must not."""
    key: str


def choose(source: Source, trials: TrialOptions) -> tuple[list[str], Counter[str]]:
    """The ids of the tasks to play, and the number of others by reason."""
    chosen: list[str] = []
    left_out: Counter[str] = Counter()
    rows: dict[str, list[str]] = {}
    for task in source.tasks.values():
        if any(fnmatchcase(task.id, pattern) for pattern in trials.exclude):
            left_out["excluded"] += 1
        else:
            (rows.setdefault(task.folder, []) if task.row else chosen).append(task.id)
    for ids in rows.values():
        # By a hash of the id, so that adding, removing or moving other rows hardly changes it.
        sample = sorted(ids, key=lambda id: hashlib.sha256(os.fsencode(id)).digest())
        chosen += sample[: trials.sample]
        left_out["outside the sample"] += len(sample[trials.sample or len(ids) :])
    return chosen, +left_out


def conditions(trials: TrialOptions, harbor: str | None) -> str:
    """All that a pass rests on, other than the task and the role."""
    settings = [trials.environment, trials.environment_args, trials.reward, trials.reward_key]
    return json.dumps([*settings, harbor], sort_keys=True)


def cases(task_id: str, built: Summary, conditions: str) -> list[Case]:
    roles = ["oracle", "nop"] if built.solvable else ["nop"]
    found = [Case(task_id, role, _key(conditions, role, built.play_digest)) for role in roles]
    return found + [
        Case(task_id, f"wrong/{name}", _key(conditions, digest, built.play_digest))
        for name, digest in built.wrong.items()
    ]


def keys_in_format_1(role: str, plan: Plan, content: Content, conditions: str) -> Iterator[str]:
    """What the state `harbor-1:` may call this pass. It hashed all modes, so the umask shows."""
    steps = plan.config.get("steps") or []
    if role == "oracle" and any(lookup(step, "min_reward") is not None for step in steps):
        return  # It took an oracle that stopped early for a pass.
    yield _key(conditions, role, content_digest(content))
    for umask in (0o022, 0o002, 0o027, 0o077):
        cloned = dict(content)
        for path in content.keys() - plan.generated:
            mode, sha256 = content[path]
            bits = 0o777 if S_ISDIR(mode) or mode & S_IXUSR else 0o666
            if plan.entries[path].origin:
                cloned[path] = S_IFMT(mode) | bits & ~umask, sha256
        yield _key(conditions, role, content_digest(cloned))


def _key(conditions: str, role: str, digest: str) -> str:
    return hashlib.sha256(f"{conditions}{role}{digest}".encode()).hexdigest()[:24]
