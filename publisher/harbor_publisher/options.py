"""Every setting that can change a result, as frozen values. Paths are absolute."""

from typing import Any, NamedTuple


class Options(NamedTuple):
    """All of it is in the key of a task's record, so a new setting can never be missed."""

    source: str
    output: str
    base: str = ""
    """The folder of dodo.py."""
    exclude: tuple[str, ...] = ()
    extra_files: tuple[str, ...] = ()
    sync_digests: bool = False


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
