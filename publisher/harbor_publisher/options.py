"""Every setting that can change a result, as frozen values. Paths are absolute."""

import os
from typing import Any, NamedTuple


class SharedLayer(NamedTuple):
    """`doit_harbor.Shared` says what each means."""

    path: str
    into: str = ""
    select: tuple[str, ...] | None = None


class BaseImage(NamedTuple):
    name: str
    """The name includes its tag."""
    dockerfile: str
    context: str


class ImageOptions(NamedTuple):
    """`doit_harbor.Images` says what each means."""

    repository: str
    bases: tuple[BaseImage, ...]
    engine: str
    platform: str
    verifiers: bool
    lock: str
    own_paths: tuple[str, ...]
    """dodo.py and what a run writes, which no base may take. A folder ends with a slash."""


_OF_THE_WHOLE = frozenset(
    [
        "output",
        "exclude",
        "extra_files",
        "sync_digests",
        "select",
        "manifest",
        "lint",
        "checks",
        "lock",
        "other_locks",
    ]
)


class Options(NamedTuple):
    """All options are in the key of a task's record, so a new setting can never be missed."""

    source: str
    output: str
    dodo: str = ""
    """The file in which the settings are written."""
    exclude: tuple[str, ...] = ()
    extra_files: tuple[str, ...] = ()
    sync_digests: bool = False
    shared: tuple[SharedLayer, ...] = ()
    all_layers: tuple[str, ...] = ()
    """The paths of the layers of every dataset in dodo.py. None of them is a task."""
    select: tuple[str, ...] | None = None
    manifest: str = ""
    lint: bool = False
    checks: tuple[str, ...] = ()
    lock: str = ""
    other_locks: tuple[str, ...] = ()
    """The locks of the other datasets in dodo.py."""
    org: str = ""
    verifier_image: str = ""
    verbatim: tuple[str, ...] = ()
    images: ImageOptions | None = None

    @property
    def shaping(self) -> tuple[object, ...]:
        """Return only the settings that can change a task's files."""
        return tuple(value for name, value in self._asdict().items() if name not in _OF_THE_WHOLE)

    @property
    def base(self) -> str:
        return os.path.dirname(self.dodo)


class TrialOptions(NamedTuple):
    """`doit_harbor.Trials` says what each means."""

    environment: str
    environment_args: dict[str, Any]
    concurrency: int | None
    retries: int
    reward: float
    reward_key: str | None
    exclude: tuple[str, ...]
    sample: int | None
    repeat: int
    env: tuple[str, ...]
