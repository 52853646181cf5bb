"""Checks of task.toml."""

import difflib
from collections.abc import Iterator
from typing import Any

from ..base.problems import Problem
from ..base.reading import lookup
from ..base.toml_lines import KeyPath
from ..model.plan import Plan
from ..model.schema import KEYS, LISTS, steps_of, unknown_keys
from ..source.reader import Reads

_GENERIC_KEYS = {
    "name",
    "version",
    "description",
    "source",
    "authors",
    "keywords",
    "command",
    "retries",
}
"""Harbor has these in some table, but an author may well mean a key of their own."""
_NO_HOMES = ("healthcheck", *LISTS)
"""A key of one of these tables that stands elsewhere was hardly meant for it."""


def mistyped_keys(plan: Plan, reads: Reads) -> Iterator[Problem]:
    for table, path, value in unknown_keys(plan.config):
        key, advice = str(path[-1]), ""
        near = _similar(key, KEYS[table])
        homes = [name for name, keys in KEYS.items() if key in keys and name not in _NO_HOMES]
        tables = [
            item
            for item in (value if isinstance(value, list) else [value])
            if isinstance(item, dict)
        ]
        if tables:  # The author's own, unless it is filled as Harbor's would be.
            keys = {key for item in tables for key in item}
            near = [
                known
                for known in near
                if known == "metadata" or (keys and keys <= KEYS.get(known, set()))
            ]
            homes = []
        if near:
            advice = f"write {near[0]}"
        elif homes and key not in _GENERIC_KEYS and table not in LISTS:
            places = ["the top of the file" if name == "root" else f"[{name}]" for name in homes]
            advice = f"move it to {' or '.join(places)}"
        if advice:
            file, line = plan.where(*path)
            name = ".".join(part for part in path if isinstance(part, str))
            message = f"Harbor has no key {name}, and silently drops it"
            yield Problem("mistyped-key", file, message, line, help=advice)


def sizes_without_unit(plan: Plan, reads: Reads) -> Iterator[Problem]:
    """Harbor reads the old keys `memory` and `storage` only if they are strings, as "4G" is."""
    for path, table in _environments(plan.config):
        for key in ("memory", "storage"):
            if not isinstance(lookup(table, key), str | None):
                file, line = plan.where(*path, key)
                name = ".".join(part for part in (*path, key) if isinstance(part, str))
                message = f"{name} is not a string with a unit, so Harbor silently drops it"
                advice = f"write {key}_mb, with a number of megabytes"
                yield Problem("mistyped-key", file, message, line, help=advice)


def windows(plan: Plan, reads: Reads) -> Iterator[Problem]:
    if str(lookup(plan.config, "environment", "os")).lower() == "windows":
        for script in ("tests/test", "solution/solve"):
            if f"{script}.sh" in plan.generated and f"{script}.bat" not in plan.entries:
                file, line = plan.where("environment", "os")
                message = f"on Windows Harbor looks for {script}.bat, not the generated .sh"
                yield Problem("windows-script", file, message, line)


def _environments(config: dict[str, Any]) -> Iterator[tuple[KeyPath, Any]]:
    own = ("verifier", "environment")
    yield ("environment",), config.get("environment")
    yield own, lookup(config, *own)
    for index, step in enumerate(steps_of(config)):
        yield ("steps", index, *own), lookup(step, *own)


def _similar(key: str, known: frozenset[str]) -> list[str]:
    """List the known keys that `key` may be a typing error for, the closest first."""
    key = key.lower().replace("-", "_")
    close = difflib.get_close_matches(key, known, cutoff=0.85)
    # In a short key, two swapped letters are too much for difflib.
    return close or [other for other in sorted(known) if sorted(other) == sorted(key)]
