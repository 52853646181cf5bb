"""The images' lock: its format in the first line, and then one JSON object for each image.

No line is dropped, since a build is not repeatable: an edit that is undone gets its old image.
"""

import fcntl
import json
import os
import re
from typing import NamedTuple

from ..base.filesystem import replace_file
from ..base.problems import os_errors, refused
from ..base.reading import MIB, numbered_lines

FORMAT = 1
_MAX_LOCK = 256 * MIB
_PINNED = re.compile(r"\w[\w./:-]*@sha256:[0-9a-f]{64}")
_CURE = "restore it from git; after a merge, keep the lines of both sides, and each key once"


class Pushed(NamedTuple):
    key: str
    image: str
    """`<repository>@sha256:...`"""
    of: str
    """For people: the base, or a task, for which it was built."""


def read_images_lock(path: str) -> dict[str, Pushed]:
    if not os.path.lexists(path):
        return {}
    if not os.path.isfile(path):
        raise refused("bad-lock", path, "the images' lock is not a regular file")
    lines = numbered_lines(path, _MAX_LOCK)
    found: dict[str, Pushed] = {}
    number = 1
    try:
        if json.loads(lines[0][1])["format"] > FORMAT:
            message = "the images' lock is from a newer doit-harbor"
            raise refused("bad-lock", path, message, help="upgrade doit-harbor")
        for number, line in lines[1:]:  # noqa: B007
            pushed = Pushed(**json.loads(line))
            if (
                not _PINNED.fullmatch(pushed.image)
                or found.setdefault(pushed.key, pushed) != pushed
            ):
                raise ValueError
    except (ValueError, TypeError, LookupError, RecursionError):
        message = "the images' lock is damaged: this line repeats a key, or no run wrote it"
        raise refused("bad-lock", path, message, number, _CURE) from None
    return found


def record_push(path: str, pushed: Pushed) -> None:
    """In one step, and beside any other run or thread that does the same."""
    with os_errors("write-failed", path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            images = read_images_lock(path) | {pushed.key: pushed}
            lines = [{"format": FORMAT}, *(images[key]._asdict() for key in sorted(images))]
            replace_file(path, "".join(f"{json.dumps(line)}\n" for line in lines))
        finally:
            os.close(folder)
