"""A version in the lock is three numbers, such as 1.2.3."""

import re
from typing import Any

from ..base.problems import refused
from .effects import DECLARED

Version = tuple[int, ...]

FIRST = (1, 0, 0)
_VERSION = re.compile(r"(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})")


def version_of(text: object) -> Version | None:
    found = _VERSION.fullmatch(text) if isinstance(text, str) else None
    return tuple(map(int, found.groups())) if found else None


def text_of(version: Version) -> str:
    return ".".join(map(str, version))


def higher(one: str, other: str) -> str:
    return max(one, other, key=lambda text: version_of(text) or ())


def bumped(text: str, effect: str) -> Version:
    """Return the version after a change with this effect. "added" and "removed" are reruns."""
    major, minor, patch = version_of(text) or FIRST
    if not effect:
        return major, minor, patch
    if effect in ("reuse", DECLARED):
        return major, minor, patch + 1
    return (major, minor + 1, 0) if effect == "regrade" else (major + 1, 0, 0)


def least_version(written: Any, path: str, line: int) -> Version:
    """Return the lowest version that a release may give, if the source has `written`."""
    if written is None:
        return FIRST
    if not (version := version_of(written)):
        message = f"with a lock, the version {written!r} must be three numbers"
        raise refused("bad-version", path, message, line)
    return max(version, FIRST)
