"""What a task's images are made of, as plain values."""

from typing import NamedTuple

from ..base.problems import Problem
from . import keys
from .entries import Entries, content_of

PINNED = "pinned"
NOT_LOCKED = "not in the lock"
LOCAL_BASE = "a base that only this machine has"
OWN_IMAGE = "its own docker_image"
COMPOSE_BUILDS = "a compose file that builds"
COMPOSE_TAG = "a compose file's image on a tag"
VERIFIER_TAG = "a verifier's base on a tag"


class Recipe(NamedTuple):
    """All that one image is built from."""

    files: Entries
    """The Dockerfile, and the build context below `context/`."""
    bases: tuple[str, ...]
    """The declared bases that the Dockerfile names."""
    problems: tuple[Problem, ...] = ()
    """The private files that a base's build would get. A task's files have their own check."""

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
    floating: dict[str, str]
    """Each image that the task names by a tag, with the state that says where it does so."""
    overridden: list[str]
    """The bases that are named by a Dockerfile which a docker_image overrides."""


class Pushes(NamedTuple):
    """What came of `doit images`."""

    built: list[str]
    """A name for each image."""
    kept: int
    """How many were there already."""
    problems: list[Problem]
    notes: list[str]
