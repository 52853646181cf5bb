"""Move what is staged to the output in one step; or take the output away."""

import errno
import os
import time
from collections.abc import Collection
from contextlib import suppress
from stat import S_IMODE

from ..base.entries import FOLDER, Entries, content_of
from ..base.filesystem import exchange, grain_ns, in_threads, link_tree, sync
from ..base.names import MARKER
from ..base.problems import os_errors, refused
from .lock import discard, recover
from .place import Output, owned, survey
from .write import write_into


def commit(output: Output, staged: Collection[str], kept: Collection[str], root: Entries) -> None:
    """Make the output hold the `staged` folders, the `kept` ones that it has, and `root`.

    If this raises, the output is as it was.
    """
    stage = output.stage
    with os_errors("write-failed", output.path):
        _complete_stage(output, staged, root)
        in_threads(lambda name: link_tree(f"{output.path}/{name}", f"{stage}/{name}"), kept)
        os.chmod(stage, S_IMODE(FOLDER))
        _settle(stage)
        owned(output)  # Last: linking takes a while, and someone may have left a file meanwhile.
        try:
            _swap(output)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            message = "the output cannot be moved: it is in a lower layer of an overlay file system"
            cure = "delete the output once, or keep it out of the container's image"
            raise refused("bad-output", output.path, message, help=cure) from None
    _discard_old(output)


def commit_one(output: Output, name: str, staged: Collection[str], root: Entries) -> bool:
    """Replace the one entry that differs. False, with nothing done, if that cannot be."""
    with os_errors("write-failed", output.path):
        _complete_stage(output, staged, {name: root[name]} if name in root else {})
        _settle(output.stage)
        owned(output)
        try:
            if not exchange(f"{output.stage}/{name}", f"{output.path}/{name}"):
                return False
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EPERM, errno.EXDEV):
                return False  # The entry cannot be moved, but the output as a whole may.
            raise
    _discard_old(output)
    return True


def unpublish(output: Output) -> list[str]:
    """Remove what a publish wrote, and return the names that are left as someone's work."""
    written, foreign = survey(output)
    with os_errors("write-failed", output.path):
        discard(output, output.stage)
        if written and not foreign:
            with suppress(OSError):  # A mount point cannot be moved, and is emptied below.
                os.chmod(output.path, S_IMODE(FOLDER))
                os.rename(output.path, output.stage)
        if written and os.path.lexists(output.path):
            for name in [*sorted(written - {MARKER}), MARKER]:
                discard(output, f"{output.path}/{name}")
    return foreign


def _complete_stage(output: Output, staged: Collection[str], root: Entries) -> None:
    stage = output.stage
    os.makedirs(stage, exist_ok=True)
    unwanted = (f"{stage}/{name}" for name in os.listdir(stage) if name not in staged)
    in_threads(lambda path: discard(output, path), unwanted)
    judged = content_of(root)
    for name, written in write_into(root, stage).items():
        if written != judged[name]:
            message = "the file changed during the build"
            raise refused("changed-while-read", root[name].origin, message)


def _settle(stage: str) -> None:
    """Put the stage on disk, and let the clock move on, so that any later edit gets a new time."""
    until = time.monotonic_ns() + grain_ns(os.lstat(stage).st_ctime_ns)
    sync(stage)
    time.sleep(max(0, until - time.monotonic_ns()) / 1e9)


def _swap(output: Output) -> None:
    if not os.path.lexists(output.path):
        os.rename(output.stage, output.path)
        return
    if not os.access(output.path, os.W_OK):  # Only a folder that can be written can be moved.
        os.chmod(output.path, S_IMODE(FOLDER))
    if not exchange(output.stage, output.path):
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
        discard(output, output.stage)
