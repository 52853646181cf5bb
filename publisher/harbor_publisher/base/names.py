"""Harbor's package names, and file names that are the same in every locale."""

import os
import re

MARKER = ".harbor-publish.json"
MANIFEST = "dataset.toml"

_HARBOR_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9._-]*/[a-zA-Z0-9][a-zA-Z0-9._-]*")


def is_harbor_name(name: object) -> bool:
    return isinstance(name, str) and bool(_HARBOR_NAME.fullmatch(name)) and ".." not in name


def is_file_name(text: str) -> bool:
    """Whether `text` can be one component of a path."""
    return text not in ("", ".", "..") and not re.search("[/\0\ud800-\udfff]", text)


def inside(path: str, folder: str) -> bool:
    """Whether the real path `path` is `folder` or lies in it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def to_text(name: str) -> str:
    """The text of a name from the file system, whose bytes are taken as UTF-8."""
    return os.fsencode(name).decode(errors="surrogateescape")


def to_file_name(text: str) -> str:
    """The inverse of `to_text`."""
    return os.fsdecode(text.encode(errors="surrogateescape"))
