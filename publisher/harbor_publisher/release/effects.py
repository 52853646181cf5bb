"""The parts of a published task, and what a change to each means for old results.

When in doubt it is a rerun: a false reuse would corrupt a leaderboard.
"""

import json
from collections.abc import Iterable, Iterator
from stat import S_ISREG, S_IXUSR
from typing import Any

from ..base.names import to_text
from ..base.reading import MAX_DATA, MIB, lookup
from ..base.toml_edit import key_text, with_values
from ..base.toml_lines import KeyPath
from ..model.entries import Entries, key_of, sha256_of
from ..model.schema import is_separate, steps_of, unknown_keys

EFFECTS = ("rerun", "regrade", "reuse")
"""In the order of the part of a version that each bumps."""
VERSION = ("task", "version")
LAYOUT, METADATA = "task.toml (comments or layout)", "task.toml (metadata)"
VERIFIER, SETTINGS = "task.toml (verifier)", "task.toml (settings)"
_REUSED = {"README.md", "solution/", METADATA, LAYOUT}
_REGRADED = {"tests/", VERIFIER}
_REACHED = "what docker-compose.yaml reaches"

Items = dict[tuple[str, str], str]
"""The digest of each file and key, by its part and its name."""


def items_of(entries: Entries, config: dict[str, Any]) -> Items:
    """Only what git keeps counts, and the task's version does not."""
    files = {path: entry for path, entry in entries.items() if S_ISREG(entry.mode)}
    toml = files.pop("task.toml")
    items: Items = {}
    for path, entry in files.items():
        items[_part_of_file(path), to_text(path)] = key_of(entry.mode & S_IXUSR, sha256_of(entry))
    unknown = {path for _, path, _ in unknown_keys(config)}
    for key, value in _leaves(config, ()):
        if key != VERSION:
            spelled = json.dumps(value, sort_keys=True, default=repr)
            items[_part_of_key(key, unknown), f"task.toml: {key_text(key)}"] = spelled
    text = toml.read(MAX_DATA).decode("utf-8-sig")
    if lookup(config, "task", "name"):
        text = with_values(text, {VERSION: "0"})
    items[LAYOUT, LAYOUT] = key_of(toml.mode & S_IXUSR, text)
    # A compose file can mount or build from any folder of the task.
    composed = (entry for path, entry in files.items() if path.endswith("/docker-compose.yaml"))
    if any(b".." in entry.head(MIB) for entry in composed):
        items[_REACHED, _REACHED] = key_of(sorted(items.items()))
    return items


def parts_of(items: Items) -> dict[str, str]:
    parts: dict[str, list[tuple[str, str]]] = {}
    for (part, name), digest in sorted(items.items()):
        parts.setdefault(part, []).append((name, digest))
    return {part: key_of(members)[:16] for part, members in parts.items()}


def can_regrade(config: dict[str, Any]) -> bool:
    """Only a verifier in a container of its own can grade work that was kept."""
    of_task = is_separate(config)
    return all(is_separate(step, of_task) for step in steps_of(config) or [{}])


def effect_of(parts: Iterable[str], regradable: bool) -> str:
    """`regradable` must hold before the change, and after it."""
    changed = set(parts) - _REUSED
    if not changed:
        return "reuse"
    return "regrade" if regradable and changed <= _REGRADED else "rerun"


def worth_naming(names: Iterable[str]) -> list[str]:
    """A change of a key is a change of the text too, which is no news."""
    found = sorted(names)
    has_key = any(name.startswith("task.toml") and name != LAYOUT for name in found)
    return [name for name in found if not (has_key and name == LAYOUT)]


def _part_of_file(path: str) -> str:
    names = path.split("/")
    if names[0] == "steps" and names[2:] == ["instruction.md"]:
        return "instruction.md"
    if names[0] == "steps" and names[3:] and names[2] in ("tests", "solution"):
        return f"{names[2]}/"
    return f"{names[0]}/" if names[1:] else path


def _part_of_key(key: KeyPath, unknown: set[KeyPath]) -> str:
    described = key[0] == "task" and key[1:2] in [("description",), ("authors",), ("keywords",)]
    if any(key[:length] in unknown for length in range(1, len(key) + 1)):
        return SETTINGS
    if described or key[0] in ("metadata", "solution"):
        return METADATA
    within = key[2:] if key[0] == "steps" else key
    # What `collect` names is run in the agent's container, and decides what is kept.
    return VERIFIER if within[:1] == ("verifier",) and within[1:2] != ("collect",) else SETTINGS


def _leaves(table: dict[str, Any], path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, key))
        elif not path and key == "steps" and value and steps_of(table) == value:
            for index, step in enumerate(value):
                yield from _leaves(step, (key, index))
        else:
            yield (*path, key), value
