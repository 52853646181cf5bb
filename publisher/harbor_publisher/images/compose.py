"""What a compose file has to do with images."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..base.reading import MAX_SCRIPT, lookup
from ..model.entries import Entry


def leaves_main_to_harbor(compose: Entry) -> bool:
    """Return whether it is sure to build nothing, and to name no image for `main`."""
    document = _parse(compose)
    tables = lookup(document, "services")
    if not isinstance(tables, dict) or "include" in document or lookup(tables, "main", "image"):
        return False
    return not any("build" in table or "extends" in table for table in services(compose).values())


def pulled_images(compose: Entry) -> list[str]:
    """List the image of each service that is not built, as it is written."""
    tables = services(compose).values()
    return [str(table["image"]) for table in tables if "image" in table and "build" not in table]


def builds(compose: Entry, folder: str) -> Iterator[tuple[str, str]]:
    """Yield the context and the Dockerfile of each service that is built, as paths in the task."""
    for table in services(compose).values():
        if build := table.get("build"):
            written = build if isinstance(build, str) else lookup(build, "context") or "."
            context = posixpath.normpath(f"{folder}/{written}")
            dockerfile = lookup(build, "dockerfile") or "Dockerfile"
            yield context, posixpath.normpath(f"{context}/{dockerfile}")


def image_settings(file: Entry) -> bytes:
    """Return the values that can name an image. A file that is not a compose file counts whole."""
    if not (tables := services(file)):
        return file.head(MAX_SCRIPT)
    values: list[object] = []
    for table in tables.values():
        values.append(table.get("image"))
        for key in ("args", "additional_contexts", "dockerfile_inline"):
            value = lookup(table, "build", key)
            values += value.values() if isinstance(value, dict) else _as_list(value)
    texts = [value.removeprefix("docker-image://") for value in values if isinstance(value, str)]
    return "\n".join(texts).encode(errors="replace")


def mentions(text: bytes, image: str) -> bool:
    """Return whether the name is a word anywhere, since variables and anchors can carry it far."""
    name = re.escape(image.removesuffix(":latest").removeprefix("localhost/").encode())
    registry = rb"(docker-image://)?(localhost/|((index\.)?docker\.io/)?(library/)?)"
    return bool(re.search(rb"(?<![\w./])(?<!\w-)" + registry + name + rb"(?![\w./-])", text))


def dockerfile_names(text: bytes) -> set[str]:
    """Return the last part of each path that is given as a `dockerfile`."""
    paths = re.findall(rb"""\bdockerfile["']?:\s*+["']?([^\s"',}]++)""", text)
    return {os.path.basename(os.fsdecode(path)) for path in paths}


def services(compose: Entry) -> dict[str, dict[str, Any]]:
    """Return the table of each service, and none if the file cannot be parsed."""
    tables = lookup(_parse(compose), "services")
    if not isinstance(tables, dict):
        return {}
    return {name: table for name, table in tables.items() if isinstance(table, dict)}


def _parse(compose: Entry) -> Any:
    return _load(compose.read(MAX_SCRIPT))


@lru_cache(maxsize=8)
def _load(data: bytes) -> Any:
    import yaml

    try:
        return yaml.safe_load(data)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
