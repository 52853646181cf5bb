"""The file helpers that NeMo Gym verifiers import. Standard library only; Python 3.8 and newer."""

from __future__ import annotations

import os
from pathlib import Path

__all__ = ["file_exists", "read_text", "text_file_equals"]


def file_exists(workspace: str | Path, path: str | Path) -> bool:
    """Whether `path` is a file inside the workspace."""
    root = Path(os.path.realpath(workspace))
    file = Path(os.path.realpath(root / path))
    return root in file.parents and os.path.isfile(file)


def read_text(
    workspace: str | Path,
    path: str | Path,
    *,
    encoding: str = "utf-8",
    strip_trailing_newline: bool = True,
) -> str | None:
    """The text of `path`, or `None` if it is not a readable file inside the workspace."""
    if not file_exists(workspace, path):
        return None
    try:
        text = Path(os.path.realpath(Path(workspace, path))).read_text(encoding, errors="replace")
    except OSError:
        return None
    return _chomp(text) if strip_trailing_newline else text


def text_file_equals(
    workspace: str | Path, *, path: str | Path, content: str, strip_trailing_newline: bool = True
) -> float:
    """1.0 if `path` holds `content`."""
    text = read_text(workspace, path, strip_trailing_newline=strip_trailing_newline)
    return float(text == (_chomp(content) if strip_trailing_newline else content))


def _chomp(text: str) -> str:
    return text[:-1] if text.endswith("\n") else text
