"""What a task's images are made of, as plain values."""

from typing import NamedTuple

from ..base.problems import Problem
from . import keys
from .entries import Entries, content_of

PINNED, NOT_LOCKED = "pinned", "not in the lock"


class Recipe(NamedTuple):
    """All that one image is built from."""

    files: Entries
    """The Dockerfile, and the build context below `context/`."""
    bases: tuple[str, ...]
    """The declared bases that the Dockerfile names."""

    @property
    def dockerfile(self) -> bytes:
        return self.files["Dockerfile"].data or b""

    @property
    def digest(self) -> str:
        return keys.build_context(content_of(self.files))


class ImageUse(NamedTuple):
    """Of one task."""

    state: str
    """PINNED, NOT_LOCKED, or why it is left alone; "" if images are not pushed."""
    builds: list[tuple[str, str, tuple[str, ...]]]
    """The folder, and the digest and the bases of the recipe, of each image to be pushed."""
    bases: list[str]
    """Those that it uses, at any remove."""
    local: list[str]
    """Those that the published task still names, so that only this machine's engine has them."""


class Pushes(NamedTuple):
    """What came of `doit images`."""

    built: list[str]
    """A name for each image."""
    kept: int
    """How many were there already."""
    problems: list[Problem]
    notes: list[str]
