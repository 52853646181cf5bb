"""This reads from a compose file which images it pulls and builds."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..base.reading import MAX_SCRIPT, lookup
from ..model.entries import Entry

_CONTEXT_DIR = re.compile(r"^\$\{?CONTEXT_DIR\}?")
"""Harbor sets this variable to the compose file's folder."""


def pulled_images(compose: Entry) -> Iterator[str]:
    """Yield each image that a service runs without building it, or mounts, as it is written."""
    for table in services(compose).values():
        if table.get("image") and table.get("build") is None:
            yield str(table["image"])
        for volume in _as_list(table.get("volumes")):
            if lookup(volume, "type") == "image":
                yield str(lookup(volume, "source"))


def builds(compose: Entry, folder: str) -> Iterator[tuple[str, str]]:
    """Yield the context and the Dockerfile of each service that is built, as paths in the task."""
    for table in services(compose).values():
        if (build := table.get("build")) is not None:
            written = build if isinstance(build, str) else lookup(build, "context") or "."
            context = posixpath.normpath(f"{folder}/{_CONTEXT_DIR.sub('.', str(written))}")
            dockerfile = lookup(build, "dockerfile") or "Dockerfile"
            yield context, posixpath.normpath(f"{context}/{dockerfile}")


def services(compose: Entry) -> dict[str, dict[str, Any]]:
    """Return the table of each service, and none if the file cannot be parsed."""
    tables = lookup(_load(compose.read(MAX_SCRIPT), merge_tags=True), "services")
    if not isinstance(tables, dict):
        return {}
    return {name: table for name, table in tables.items() if isinstance(table, dict)}


@lru_cache(maxsize=8)
def _load(data: bytes, merge_tags: bool) -> Any:
    """Parse YAML, with or without Compose's own tags. Return None if that fails."""
    import yaml

    def untagged(loader: Any, node: Any) -> Any:
        if isinstance(node, yaml.MappingNode):
            return loader.construct_mapping(node, deep=True)
        if isinstance(node, yaml.SequenceNode):
            return loader.construct_sequence(node, deep=True)
        return loader.construct_scalar(node)

    class Loader(yaml.SafeLoader):  # type: ignore[misc]
        """Tags that are added to this class do not reach other users of SafeLoader."""

    if merge_tags:
        Loader.add_constructor("!override", untagged)
        Loader.add_constructor("!reset", lambda loader, node: None)
    try:
        return yaml.load(data, Loader)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
