"""What is known of a task once it is planned, without its files."""

import os
from typing import NamedTuple

from ..base.problems import Problem
from .entries import Content, content_of, key_of, sha256_of
from .images import ImageUse
from .parts import LAYOUT, SOLUTION_KEYS, Sight, Viewer, keys_of, mode_in_any_clone, part_of_path
from .plan import Plan


class Summary(NamedTuple):
    """What the dataset as a whole needs to know of a task that passed."""

    name: str
    version: str
    digest: str
    """Of every published path, mode and byte."""
    hub_digest: str
    fields_digest: str
    """Of its task_data.json, if it has one."""
    shim: bool
    answer: bool
    steps: int
    views: dict[str, str]
    """By role, a digest of all that its trial can see: oracle, nop and each wrong/<name>."""
    variables: tuple[str, ...]
    """Those of this machine that a Python verifier's task names."""
    lock_line: str
    effect: str
    """Of what has changed since the last release."""
    images: ImageUse | None
    warnings: tuple[Problem, ...]


class Finding(NamedTuple):
    """A judge's warning at a published path, so that it holds for any task of that content."""

    code: str
    path: str
    line: int
    """0 if it is not known."""
    message: str


def views_of(plan: Plan, content: Content, solvable: bool) -> dict[str, str]:
    """Empty folders and modes count, since a container gets them."""
    sight = Sight.of(content, plan.config)
    parts = _seen(content)
    del parts["task.toml"]
    parts[LAYOUT] = [sha256_of(plan.before_version or plan.entries["task.toml"])]
    for part, key, value in keys_of(plan.config):
        parts.setdefault(part, []).append((key, value))
    for part, digest in plan.bases.items():
        parts[part] = [digest]

    def digest_of(*viewers: Viewer) -> str:
        seen = [part for part in sorted(parts) if sight.viewer(part) in viewers]
        return key_of([(part, sorted(map(ascii, parts[part]))) for part in seen])

    by_all = digest_of(Viewer.AGENT, Viewer.VERIFIER)
    views = {"oracle": key_of(by_all, digest_of(Viewer.ORACLE))} if solvable else {}
    views["nop"] = by_all
    for name, files in plan.wrong.items():
        # The oracle plays a wrong answer, so that gets the solution's settings too.
        answer = sorted(map(ascii, _seen(content_of(files))["solution/"]))
        views[f"wrong/{name}"] = key_of(by_all, parts.get(SOLUTION_KEYS), answer)
    return views


def _seen(content: Content) -> dict[str, list[object]]:
    parts: dict[str, list[object]] = {}
    for path, (mode, sha256) in content.items():
        seen = os.fsencode(path), mode_in_any_clone(mode), sha256
        parts.setdefault(part_of_path(path, mode), []).append(seen)
    return parts
