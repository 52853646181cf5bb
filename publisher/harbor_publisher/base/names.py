"""Paths, and file names that are the same in every locale."""

import os
import re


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
