"""Plain values that describe a task's images."""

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
    """A recipe holds all that one image is built from."""

    files: Entries
    """The Dockerfile, and the build context below `context/`."""
    bases: tuple[str, ...]
    """The declared bases that the Dockerfile names."""
    problems: tuple[Problem, ...] = ()
    """The tasks and private files that a base would take. A task's files have their own checks."""

    @property
    def dockerfile(self) -> bytes:
        return self.files["Dockerfile"].data or b""

    @property
    def digest(self) -> str:
        return keys.build_context(content_of(self.files))


class TaskImages(NamedTuple):
    """The images that a task needs, and whether they are pinned."""

    state: str
    """PINNED, or why the task is not pinned. It is "" if Images has no repository."""
    builds: list[tuple[str, str, tuple[str, ...]]]
    """For each image to be pushed: its folder, and its recipe's digest and bases."""
    bases: list[str]
    """The bases that the task uses, directly or through other bases."""
    local: list[str]
    """The bases that the published task names by a tag, which only this machine's engine has."""
    floating: dict[str, str]
    """Each image that the task names by a tag, with the state that says where it does so."""
    overridden: list[str]
    """The bases that are named by a Dockerfile which a docker_image overrides."""


class Pushes(NamedTuple):
    """The result of `doit images`."""

    built: list[str]
    """A name for each image that was built."""
    kept: int
    """The number of images that were up to date."""
    problems: list[Problem]
    notes: list[str]
