"""The images' lock has its format in the first line, and then one JSON object for each image.

No line is dropped, since a build is not repeatable: an edit that is undone gets its old image.
"""

import fcntl
import json
import os
import re
from typing import Any, NamedTuple

from ..base.locks import Damaged, lock_text, parse_lines, write_lock_file
from ..base.problems import os_errors

FORMAT = 1
_PINNED = re.compile(r"\w[\w./:-]*@sha256:[0-9a-f]{64}")
_HELP = "restore it from git; after a merge, keep the lines of both sides, and each key once"


class Pushed(NamedTuple):
    key: str
    image: str
    """The image, as `<repository>@sha256:...`."""
    of: str
    """The base or a task for which it was built. Only people read this."""


def read_images_lock(path: str) -> dict[str, Pushed]:
    found: dict[str, Pushed] = {}

    def add(item: dict[str, Any]) -> None:
        pushed = Pushed(**item)
        if not _PINNED.fullmatch(pushed.image):
            raise Damaged("the image is not named by its digest")
        if found.setdefault(pushed.key, pushed) != pushed:
            raise Damaged("this line repeats a key")

    if (text := lock_text(path)) is not None:
        parse_lines(text, path, FORMAT, add, _HELP)
    return found


def record_push(path: str, pushed: Pushed) -> None:
    """Add an image to the lock atomically. Other runs and threads may do so at the same time."""
    with os_errors("write-failed", path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            images = read_images_lock(path) | {pushed.key: pushed}
            lines = [json.dumps(images[key]._asdict()) for key in sorted(images)]
            write_lock_file(path, FORMAT, lines)
        finally:
            os.close(folder)
