"""The parts of a published task, and which role can read each.

Versions and the keys of verdicts both follow from this. A part in doubt counts as the agent's,
since reusing a result after a change that the agent could see would corrupt a leaderboard.
"""

import json
from collections.abc import Iterable, Iterator
from enum import IntEnum
from stat import S_ISDIR, S_ISGID, S_IWGRP
from typing import Any, NamedTuple

from ..base.toml_lines import KeyPath
from .layout import without_step
from .schema import separate_verifiers, steps_of, unknown_keys

VERSION = ("task", "version")
"""The one key that is in no part, since its value follows from the parts."""
SOLUTION = "solution/"
LAYOUT, METADATA = "task.toml (comments or layout)", "task.toml (metadata)"
SOLUTION_KEYS, VERIFIER_KEYS = "task.toml (solution)", "task.toml (verifier)"
SETTINGS = "task.toml (settings)"
AGENTS_BASE, VERIFIERS_BASE = "base image ", "the verifier's base image "
"""Each is followed by the image's name."""


class Viewer(IntEnum):
    """A change to a part costs more the higher the role that can read it."""

    NOBODY = 0
    ORACLE = 1
    VERIFIER = 2
    AGENT = 3


_VIEWERS = {
    "README.md": Viewer.NOBODY,
    METADATA: Viewer.NOBODY,
    LAYOUT: Viewer.NOBODY,
    SOLUTION: Viewer.ORACLE,
    SOLUTION_KEYS: Viewer.ORACLE,
    "tests/": Viewer.VERIFIER,
    VERIFIER_KEYS: Viewer.VERIFIER,
}


class Visibility(NamedTuple):
    """Which role can read which part of one task."""

    sees_all: Viewer
    """A compose file can mount any part, in ways that only Compose itself can work out."""
    separate: bool
    """Every verifier runs in a container of its own."""
    has_min_reward: bool
    """A step's reward decides whether the agent gets to play the next step."""

    @classmethod
    def of(cls, paths: Iterable[str], config: dict[str, Any]) -> "Visibility":
        steps = steps_of(config)
        separate = separate_verifiers(config)
        composed = [path for path in paths if path.endswith("/docker-compose.yaml")]
        sees_all = Viewer.NOBODY
        if "environment/docker-compose.yaml" in composed:
            sees_all = Viewer.AGENT
        elif any(separate) and "tests/docker-compose.yaml" in map(without_step, composed):
            sees_all = Viewer.VERIFIER
        return cls(sees_all, all(separate), any("min_reward" in step for step in steps[:-1]))

    def viewer(self, part: str) -> Viewer:
        usual = Viewer.VERIFIER if part.startswith(VERIFIERS_BASE) else Viewer.AGENT
        return max(_VIEWERS.get(part, usual), self.sees_all)


def part_of_path(path: str, mode: int) -> str:
    """Name a path's part. A step's instruction, tests and solution count as the task's."""
    names = (f"{path}/" if S_ISDIR(mode) else path).split("/")
    if names[0] == "steps" and names[2:] == ["instruction.md"]:
        return "instruction.md"
    if names[0] == "steps" and len(names) > 3 and names[2] in ("tests", "solution"):
        return f"{names[2]}/"
    return f"{names[0]}/" if len(names) > 1 else path


def keys_of(config: dict[str, Any]) -> Iterator[tuple[str, KeyPath, str]]:
    """Yield the part, the path and the value's text of each key of a task.toml."""
    unknown = {path for _, path, _ in unknown_keys(config)}
    for key, value in _leaves(config, ()):
        if key != VERSION:
            yield _part_of_key(key, unknown), key, json.dumps(value, sort_keys=True, default=repr)


def mode_in_any_clone(mode: int) -> int:
    """Clear the bits that the two usual umasks, or a group's shared folder, decide."""
    return mode & ~(S_IWGRP | S_ISGID if S_ISDIR(mode) else S_IWGRP)


def _part_of_key(key: KeyPath, unknown: set[KeyPath]) -> str:
    if any(key[:length] in unknown for length in range(1, len(key) + 1)):
        return SETTINGS
    match key:
        case ("metadata", *_) | ("task", "description" | "authors" | "keywords", *_):
            return METADATA
        case ("solution", *_):
            return SOLUTION_KEYS
        case ("verifier", "collect", *_) | ("steps", _, "verifier", "collect", *_):
            return SETTINGS  # It is run in the agent's container, and decides what is kept.
        case ("verifier", *_) | ("steps", _, "verifier", *_):
            return VERIFIER_KEYS
    return SETTINGS


def _leaves(table: dict[str, Any], path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, key))
        elif not path and key == "steps" and value and steps_of(table) == value:
            for index, step in enumerate(value):
                yield from _leaves(step, (key, index))
        else:
            yield (*path, key), value
