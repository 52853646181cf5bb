"""This reads from a compose file which images it pulls and builds."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..base.reading import MAX_SCRIPT, lookup
from ..model.entries import Entries, Entry, is_file

_READS_OTHER_FILES = re.compile(rb"""\b(include|extends)["']?:""")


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


def files_read(entries: Entries, compose: str) -> Entries:
    """Return the compose file, and each file below its folder that Compose may read with it."""
    folder = posixpath.dirname(compose)
    paths = [compose, f"{folder}/.env"]
    if _READS_OTHER_FILES.search(entries[compose].head(MAX_SCRIPT)):
        suffixes = ".yaml", ".yml", ".env"
        paths += [p for p in entries if p.startswith(f"{folder}/") and p.endswith(suffixes)]
    return {path: entries[path] for path in paths if is_file(entries, path)}


def host_paths(compose: Entry) -> Iterator[str]:
    """Yield each relative path that a service mounts, builds in, or reads variables from."""
    for table in services(compose).values():
        paths = [table.get("build"), lookup(table, "build", "context")]
        for volume in _as_list(table.get("volumes")):
            source = volume.partition(":")[0] if isinstance(volume, str) else None
            if source and source.startswith("."):  # Any other source names a volume.
                paths.append(source)
            elif lookup(volume, "type") == "bind":
                paths.append(lookup(volume, "source"))
        for file in _as_list(table.get("env_file")):
            if lookup(file, "required") is not False:
                paths.append(lookup(file, "path") or file)
        for path in paths:
            if isinstance(path, str) and path.isprintable() and not re.search(r"^[/~]|\$", path):
                yield path


def mentions(text: bytes, image: str) -> bool:
    """Return whether the name is a word anywhere, since variables and anchors can carry it far."""
    return bool(re.search(_name_pattern(image) + rb"(?![\w./-])", text))


def names_image(files: Entries, image: str) -> bool:
    """Return whether a service uses this very image, and does not just share its name."""
    values = [value for file in files.values() for value in _image_settings(file)]
    text = "\n".join(values).encode(errors="replace")
    if b"$" in text:
        variables = [file.head(MAX_SCRIPT) for path, file in files.items() if path.endswith(".env")]
        text = b"\n".join([text, *variables])
    return bool(re.search(_name_pattern(image) + rb"(:latest)?(?![\w./:@-])", text))


def _name_pattern(image: str) -> bytes:
    name = re.escape(image.removesuffix(":latest").removeprefix("localhost/").encode())
    registry = rb"(docker-image://)?(localhost/|((index\.)?docker\.io/)?(library/)?)"
    return rb"(?<![\w./])(?<!\w-)" + registry + name


def _image_settings(file: Entry) -> list[str]:
    """List the values in a compose file that can name an image which it does not build."""
    values: list[object] = []
    for table in services(file).values():
        if "build" not in table:
            values.append(table.get("image"))
        for key in ("args", "additional_contexts", "dockerfile_inline"):
            value = lookup(table, "build", key)
            values += value.values() if isinstance(value, dict) else _as_list(value)
    return [value for value in values if isinstance(value, str)]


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
