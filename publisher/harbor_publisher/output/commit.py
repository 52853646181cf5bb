"""The one step that moves what is staged to the output, or takes the output away."""

import errno
import os
import shutil
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import compress
from stat import S_IMODE

from ..base.filesystem import clock_tick_ns, exchange, in_threads, link_tree, remove, sync
from ..base.problems import os_errors, refused
from ..model.entries import FOLDER, Entries, content_of
from ..model.layout import MARKER
from ..model.write import write_into
from .compare import names_in
from .place import Output, owned, survey
from .work import discard, recover, rescue


def commit(
    output: Output, tree: str, ready: Collection[str], linked: Mapping[str, str], root: Entries
) -> list[str]:
    """Swap the output for `tree`, which has the `ready` tasks and gets the others and `root`.

    `linked` has the folder to link for each of the others. Returns those for which that gave true
    hard links. The old output is then at `tree`. If this raises, the output is as it was.
    """
    with os_errors("write-failed", output.path):
        rescue(output)
        _keep_only(output, tree, ready)
        _write_root(root, tree)
        true_links = in_threads(lambda name: link_tree(linked[name], f"{tree}/{name}"), linked)
        _settle(tree)
        if set(os.listdir(tree)) != {*ready, *linked, *root}:
            raise refused("changed-while-read", tree, "the next output changed during the commit")
        owned(output)  # Last: linking takes a while, and someone may have left a file meanwhile.
        try:
            _swap(output, tree)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            message = "the output cannot be moved: it is in a lower layer of an overlay file system"
            hint = "delete the output once, or keep it out of the container's image"
            raise refused("bad-output", output.path, message, help=hint) from None
    return list(compress(linked, true_links))


def drop_stuck_spare(output: Output) -> None:
    """A folder in a lower layer of an overlay file system cannot be moved, so it is no spare."""
    with os_errors("write-failed", output.spare):
        os.makedirs(output.stage, exist_ok=True)
        discard(output, output.moved_spare)
        try:
            os.rename(output.spare, output.moved_spare)
            os.rename(output.moved_spare, output.spare)
        except OSError:
            discard(output, output.moved_spare)
            discard(output, output.spare)


def tidy(output: Output, kept: Collection[str], staged: Collection[str] | None) -> None:
    """Clean up after a commit. The old output becomes the spare, with twins of the `staged` tasks.

    The publish is done, so a failure here is none: the next run makes up for it.
    """
    with suppress(OSError):
        # The swap reaches the disk first, and a reader in the middle of a listing can finish it.
        _settle(output.path)
        rescue(output)
        recover(output)
        if staged and not os.path.lexists(output.spare):
            os.rename(output.stage, output.spare)
        elif staged is not None:
            try:
                _keep_only(output, output.spare, {*kept, MARKER})
            except PermissionError:  # Another user's folder at its top cannot even be moved.
                discard(output, output.spare)
            for name in staged:
                os.rename(f"{output.stage}/{name}", f"{output.spare}/{name}")
        if staged is not None:  # So that its twins are known as ours, even if the output is lost.
            remove(f"{output.spare}/{MARKER}")
            shutil.copyfile(f"{output.path}/{MARKER}", f"{output.spare}/{MARKER}")
        discard(output, output.stage)


def unstage_others(output: Output, tasks: Collection[str]) -> None:
    """Remove what an earlier run staged of tasks that are gone."""
    for name in names_in(output.stage).difference(tasks):
        discard(output, f"{output.stage}/{name}")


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


def _keep_only(output: Output, tree: str, names: Collection[str]) -> None:
    os.makedirs(tree, exist_ok=True)
    os.chmod(tree, S_IMODE(FOLDER))
    unwanted = (f"{tree}/{name}" for name in os.listdir(tree) if name not in names)
    in_threads(lambda path: discard(output, path), unwanted)


def _write_root(root: Entries, tree: str) -> None:
    expected = content_of(root)
    # The marker is first, so that the others are known as ours if the run dies here.
    names = sorted(root, key=lambda name: name != MARKER)
    unhashed = {name: root[name]._replace(sha256="") for name in names}
    for name, written in write_into(unhashed, tree).items():
        if written != expected[name]:
            message = "the file changed during the build"
            raise refused("changed-while-read", root[name].origin, message)


def _settle(stage: str) -> None:
    """Put the stage on disk, and let the clock move on, so that any later edit gets a new time."""
    until = time.monotonic_ns() + clock_tick_ns(os.lstat(stage).st_ctime_ns)
    sync(stage)
    time.sleep(max(0, until - time.monotonic_ns()) / 1e9)


def _swap(output: Output, tree: str) -> None:
    if not os.path.lexists(output.path):
        os.rename(tree, output.path)
        return
    if not os.access(output.path, os.W_OK):  # Only a folder that can be written can be moved.
        os.chmod(output.path, S_IMODE(FOLDER))
    if not exchange(tree, output.path):
        os.rename(output.path, output.previous)
        try:
            os.rename(tree, output.path)
        except BaseException:
            recover(output)
            raise
