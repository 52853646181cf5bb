"""The effect of a change says whether Harbor can reuse, regrade or must rerun old results."""

import re
from collections.abc import Iterable, Mapping
from stat import S_ISREG
from typing import Any

from ..base.reading import MAX_DATA, decode, lookup
from ..base.toml_edit import key_text, with_values
from ..model import keys
from ..model.changes import Difference
from ..model.entries import Entries, sha256_of
from ..model.parts import (
    LAYOUT,
    METADATA,
    SOLUTION_KEYS,
    VERSION,
    Viewer,
    Visibility,
    keys_of,
    part_of_path,
)

EFFECTS = ("rerun", "regrade", "reuse")
"""They bump the major, the minor and the patch version, in this order."""
DECLARED = "declared"
"""The author has declared the change a reuse, with `reuse=`."""
_NUMBER = "0|[1-9][0-9]*"
_LABEL = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})"
    rf"(?:-{_LABEL}(?:\.{_LABEL})*)?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)

Items = dict[tuple[str, str], str]
"""Each file and each key of task.toml has a digest, under its part and its name."""


def items_of(entries: Entries, config: dict[str, Any], bases: Mapping[str, str]) -> Items:
    """Hash a task's files and keys. Only what git keeps counts, and the version does not."""
    items = {(part, part): digest for part, digest in bases.items()}
    for path, entry in entries.items():
        if S_ISREG(entry.mode) and path != "task.toml":
            digest = keys.locked_file(entry.mode, sha256_of(entry))
            items[part_of_path(path, entry.mode), path] = digest
    for part, key, value in keys_of(config):
        # A change of either has one effect, so locks keep them as one part.
        items[METADATA if part == SOLUTION_KEYS else part, f"task.toml: {key_text(key)}"] = value
    toml = entries["task.toml"]
    text = decode(toml.read(MAX_DATA), toml.origin)
    if lookup(config, "task", "name"):
        text = with_values(text, {VERSION: "0"})
    items[LAYOUT, LAYOUT] = keys.locked_file(toml.mode, text)
    return items


def parts_of(items: Items) -> dict[str, str]:
    """Return one digest for each part, which is what the lock stores."""
    parts: dict[str, dict[str, str]] = {}
    for (part, name), digest in sorted(items.items()):
        parts.setdefault(part, {})[name] = digest
    return {part: keys.locked_part(members) for part, members in parts.items()}


def effect_of(
    changed: Iterable[str],
    visibility: Visibility,
    *,
    was_separate: bool,
    same_task: bool,
    declared: bool,
) -> str:
    """Return the effect of a change to these parts, or "" if there are none.

    `same_task` says that Harbor, which goes by name, finds the old results. `declared` says that
    the author calls the change a reuse.
    """
    viewer = max(map(visibility.viewer, changed), default=None)
    if viewer is None:
        return ""
    if not same_task:
        return "rerun"
    if viewer <= Viewer.ORACLE:
        return "reuse"
    if declared:
        return DECLARED
    # Only a verifier in a container of its own can grade work that was kept. Harbor's regrade
    # ignores `min_reward`, so behind one it would score steps that a fresh run never reaches.
    can_regrade = was_separate and visibility.separate and not visibility.has_min_reward
    return "regrade" if viewer == Viewer.VERIFIER and can_regrade else "rerun"


def difference_of(
    task_id: str, effect: str, old: str | None, new: str | None, changed: list[str]
) -> Difference:
    """Describe a task that has this effect. A change of nothing but the version is a reuse."""
    if effect == DECLARED:
        return Difference(task_id, "reuse", old, new, changed, declared=True)
    return Difference(task_id, effect or "reuse", old, new, changed)


def effect_of_versions(old: str, new: str) -> str:
    """Return what `harbor run --diff` does with a result of `old` when it is given `new`."""
    before, after = _SEMVER.fullmatch(old), _SEMVER.fullmatch(new)
    if not before or not after:
        return "abort"
    for effect, one, other in zip(EFFECTS, before.groups(), after.groups(), strict=True):
        if one != other:
            return effect
    return "reuse" if old == new else "rerun"


def names_to_show(names: Iterable[str]) -> list[str]:
    """Sort what has changed. The layout of task.toml is left out if one of its keys changed."""
    found = sorted(names)
    has_key = any(name.startswith("task.toml") and name != LAYOUT for name in found)
    return [name for name in found if not (has_key and name == LAYOUT)]
