"""The form that both lock files have: a line with the format, then one JSON object a line."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any

from .filesystem import replace_file
from .problems import os_errors, refused
from .reading import MIB, numbered_lines

_MAX_LOCK = 256 * MIB
_MERGE_MARKERS = ("<<<<<<<", "=======", ">>>>>>>", "|||||||")


class Damaged(Exception):
    """A line of a lock cannot be right. The message says why."""


def read_lock_file(
    path: str, newest_format: int, add: Callable[[dict[str, Any]], None], help: str = ""
) -> int:
    """Give each line's object to `add`. Returns the last line's number, or 0 if there is no file.

    `add` may raise `Damaged`. `help` says how to repair the lock.
    """
    if not os.path.lexists(path):
        return 0
    if not os.path.isfile(path):
        raise refused("bad-lock", path, "the lock is not a regular file")
    lines = numbered_lines(path, _MAX_LOCK)
    if not lines:
        raise refused("bad-lock", path, "the lock is damaged: it is empty", help=help)
    for index, (number, line) in enumerate(lines):
        try:
            if line.startswith(_MERGE_MARKERS):
                raise Damaged("it has a merge marker")
            item = json.loads(line)
            if index > 0:
                add(item)
            elif item["format"] > newest_format:
                message = f"the lock has format {item['format']}, from a newer doit-harbor"
                raise refused("bad-lock", path, message, help="upgrade doit-harbor")
        except Damaged as cause:
            raise refused("bad-lock", path, f"the lock is damaged: {cause}", number, help) from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            message = "the lock is damaged: doit-harbor did not write this line"
            raise refused("bad-lock", path, message, number, help) from None
    return lines[-1][0]


def write_lock_file(path: str, format: int, lines: Iterable[str]) -> None:
    """Replace the lock in one step."""
    text = "".join(f"{line}\n" for line in [json.dumps({"format": format}), *lines])
    with os_errors("write-failed", path):
        replace_file(path, text)
