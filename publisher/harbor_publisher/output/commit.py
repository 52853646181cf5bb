"""Move what is staged to the output in one step; or take the output away."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from stat import S_IMODE

from ..base.entries import FOLDER, Entries
from ..base.filesystem import exchange, grain_ns, in_threads, link_tree, remove, remove_large, sync
from ..base.names import MARKER
from ..base.problems import os_errors
from .lock import recover
from .place import Output, owned, survey
from .write import write_into


def commit(output: Output, staged: Collection[str], kept: Collection[str], root: Entries) -> None:
    """Make the output hold the `staged` folders, the `kept` ones that it has, and `root`.

    If this raises, the output is as it was.
    """
    stage = output.stage
    with os_errors("write-failed", output.path):
        _complete_stage(stage, staged, root)
        in_threads(lambda name: link_tree(f"{output.path}/{name}", f"{stage}/{name}"), kept)
        os.chmod(stage, S_IMODE(FOLDER))
        _settle(stage)
        owned(output)  # Last: linking takes a while, and someone may have left a file meanwhile.
        _swap(output)
    _discard_old(output)


def commit_one(output: Output, name: str, staged: Collection[str], root: Entries) -> bool:
    """Replace the one entry that differs. False, with nothing done, if there is no exchange."""
    with os_errors("write-failed", output.path):
        _complete_stage(output.stage, staged, {name: root[name]} if name in root else {})
        _settle(output.stage)
        owned(output)
        if not exchange(f"{output.stage}/{name}", f"{output.path}/{name}"):
            return False
    _discard_old(output)
    return True


def unpublish(output: Output) -> list[str]:
    """Remove what a publish wrote, and return the names that are left as someone's work."""
    written, foreign = survey(output)
    with os_errors("write-failed", output.path):
        remove_large(output.stage)
        if written and not foreign:
            os.rename(output.path, output.stage)
        elif written:
            for name in [*sorted(written - {MARKER}), MARKER]:
                remove(f"{output.path}/{name}")
    return foreign


def _complete_stage(stage: str, staged: Collection[str], root: Entries) -> None:
    os.makedirs(stage, exist_ok=True)
    in_threads(remove, (f"{stage}/{name}" for name in os.listdir(stage) if name not in staged))
    write_into(root, stage)


def _settle(stage: str) -> None:
    """Put the stage on disk, and let the clock move on, so that any later edit gets a new time."""
    until = time.monotonic_ns() + grain_ns(os.lstat(stage).st_ctime_ns)
    sync(stage)
    time.sleep(max(0, until - time.monotonic_ns()) / 1e9)


def _swap(output: Output) -> None:
    if not os.path.lexists(output.path):
        os.rename(output.stage, output.path)
    elif not exchange(output.stage, output.path):
        os.rename(output.path, output.previous)
        try:
            os.rename(output.stage, output.path)
        except BaseException:
            recover(output)
            raise


def _discard_old(output: Output) -> None:
    """The publish is done, so a failure here is none: the next run removes what is left."""
    with suppress(OSError):
        # The swap reaches the disk first, and a reader in the middle of a listing can finish it.
        _settle(output.path)
        recover(output)
        remove_large(output.stage)
