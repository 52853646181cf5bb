"""Both lock files have a line with their format, and then one JSON object a line."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any

from .filesystem import replace_file
from .git import GitError, git, work_tree
from .problems import Problem, Refused, os_errors, refused
from .reading import MIB, decode, read_bytes

_MAX_LOCK = 256 * MIB
_MERGE_MARKERS = ("<<<<<<<", "=======", ">>>>>>>", "|||||||")


class Damaged(Exception):
    """A line of a lock cannot be right. The message says why."""


def lock_text(path: str) -> str | None:
    """Return the text of a lock, or None if there is no such file yet."""
    if not os.path.lexists(path):
        return None
    if not os.path.isfile(path):
        raise refused("bad-lock", path, "the lock is not a regular file")
    return decode(read_bytes(path, _MAX_LOCK), path)


def parse_lines(
    text: str, path: str, newest_format: int, add: Callable[[dict[str, Any]], None], help: str = ""
) -> int:
    """Give each line's object to `add`, and return the last line's number.

    `add` may raise `Damaged`. `help` says how to repair the lock.
    """
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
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
    require_not_ignored(path)
    text = "".join(f"{line}\n" for line in [json.dumps({"format": format}), *lines])
    with os_errors("write-failed", path):
        replace_file(path, text)


def require_not_ignored(path: str) -> None:
    """Refuse a lock that git ignores, because a clone would start again without it."""
    if not (top := work_tree(os.path.dirname(path))):
        return
    try:
        ignored = git(top, "check-ignore", "-z", "--stdin", stdin=[path], ok=(0, 1))
    except GitError as error:
        message, help = "git cannot say whether it ignores the lock", "do as git says"
        raise Refused(Problem("bad-lock", path, message, help=help, detail=str(error))) from None
    if ignored:
        message = "git ignores the lock, so it would not be committed, and no clone would have it"
        raise refused("ignored-lock", path, message)
