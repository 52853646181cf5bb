"""This reads from a compose file which images it pulls and builds."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from ..base.reading import MAX_SCRIPT, lookup
from ..model.entries import Entries, Entry, is_file

_READS_OTHER_FILES = re.compile(rb"""\b(include|extends)["']?:""")
_ASSIGNMENT = re.compile(rb"(\w++)[ \t]*+[=:](.*)")
_CONTEXT_DIR = re.compile(r"^\$\{?CONTEXT_DIR\}?")
"""Harbor sets this variable to the compose file's folder."""


def leaves_main_to_harbor(compose: Entry) -> bool:
    """Return whether it is sure to build nothing, and to name no image for `main`."""
    # With `!reset` or `!override`, a file can undo what Harbor's own compose file sets.
    document = _load(compose.read(MAX_SCRIPT), merge_tags=False)
    tables = lookup(document, "services")
    if not isinstance(tables, dict) or "include" in document or lookup(tables, "main", "image"):
        return False
    return not any("build" in table or "extends" in table for table in services(compose).values())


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


def files_read(entries: Entries, compose: str) -> Entries:
    """Return the compose file, and each file below its folder that Compose may read with it."""
    folder = posixpath.dirname(compose)
    paths = [compose, f"{folder}/.env"]
    if _READS_OTHER_FILES.search(entries[compose].head(MAX_SCRIPT)):
        suffixes = ".yaml", ".yml", ".env"
        paths += [p for p in entries if p.startswith(f"{folder}/") and p.endswith(suffixes)]
    return {path: entries[path] for path in paths if is_file(entries, path)}


def host_paths(compose: Entry) -> Iterator[str]:
    """Yield each relative path that is mounted, built in, or read as variables or a secret."""
    document = _load(compose.read(MAX_SCRIPT), merge_tags=True)
    paths = []
    for tables in (lookup(document, "configs"), lookup(document, "secrets")):
        if isinstance(tables, dict):
            paths += [lookup(table, "file") for table in tables.values()]
    for table in services(compose).values():
        paths += [table.get("build"), lookup(table, "build", "context")]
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


def variables(files: Entries, task_env: object) -> dict[bytes, bytes]:
    """Return the variables of the .env files and of task.toml's `env`, which Compose fills in."""
    found: dict[bytes, bytes] = {}
    for path, file in files.items():
        if path.endswith(".env"):
            for name, value in _ASSIGNMENT.findall(file.head(MAX_SCRIPT)):
                found[name] = found.get(name, b"") + b"\n" + value
    if isinstance(task_env, dict):
        found |= {name.encode(): str(value).encode() for name, value in task_env.items()}
    return found


def with_variables(text: bytes, values: Mapping[bytes, bytes]) -> bytes:
    """Append the value of each variable that the text names, directly or through another."""
    left = dict(values)
    while named := left.keys() & re.findall(rb"\w+", text):
        text = b"\n".join([text, *map(left.pop, named)])
    return text


def mentions(text: bytes, image: str) -> bool:
    """Return whether the name is a word anywhere, since variables and anchors can carry it far."""
    return bool(re.search(_name_pattern(image) + rb"(?![\w./-])", text))


def names_image(files: Entries, values: Mapping[bytes, bytes], image: str) -> bool:
    """Return whether a service uses this very image, and does not just share its name."""
    settings = [setting for file in files.values() for setting in _image_settings(file)]
    text = with_variables("\n".join(settings).encode(errors="replace"), values)
    return bool(re.search(_name_pattern(image) + rb"(:latest)?(?![\w./:@-])", text))


def _name_pattern(image: str) -> bytes:
    name = re.escape(image.removesuffix(":latest").removeprefix("localhost/").encode())
    registry = rb"(docker-image://)?(localhost/|((index\.)?docker\.io/)?(library/)?)"
    return rb"(?<![\w./])(?<!\w-)" + registry + name


def _image_settings(file: Entry) -> list[str]:
    """List the values in a compose file that can name an image which it does not build."""
    values: list[object] = [*pulled_images(file)]
    for table in services(file).values():
        for key in ("args", "additional_contexts", "dockerfile_inline"):
            value = lookup(table, "build", key)
            if isinstance(value, dict):  # An argument without a value takes that of a variable.
                value = [name if text is None else text for name, text in value.items()]
            values += _as_list(value)
    return [value for value in values if isinstance(value, str)]


def dockerfile_names(text: bytes) -> set[str]:
    """Return the last part of each path that is given as a `dockerfile`."""
    paths = re.findall(rb"""\bdockerfile["']?:\s*+["']?([^\s"',}]++)""", text)
    return {os.path.basename(os.fsdecode(path)) for path in paths}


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
