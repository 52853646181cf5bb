"""Warnings about one task: things that Harbor loads, and that cost somebody a run later."""

import re
from collections.abc import Iterator
from stat import S_ISDIR, S_ISREG
from typing import Any

from .ignores import rules_in
from .plan import Entries, Entry, is_file
from .problems import Problem
from .reading import MIB, lookup

_SCRIPT = re.compile(r"(steps/[^/]+/)?(tests/test|solution/solve)\.sh")
_STEP_SOLUTION = re.compile(r"steps/[^/]+/solution")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1"


def lint(entries: Entries, config: dict[str, Any]) -> Iterator[Problem]:
    """Warnings about the author's entries, before any is generated."""
    files = {path: entry for path, entry in entries.items() if S_ISREG(entry.mode)}
    built = any(path.startswith("environment/") for path in files)
    if not built and not lookup(config, "environment", "docker_image"):
        message = "the task has no environment, so `harbor run` skips it or cannot build it"
        yield Problem("no-environment", entries["task.toml"].origin, message)

    gitignore = rules_in(entries, ".gitignore")
    for path, entry in files.items():
        if _SCRIPT.fullmatch(path):
            yield from _line_ends(path, entry)
        if gitignore and path != ".gitignore" and gitignore.lists(path):
            message = "the task's .gitignore lists this file, yet it is in the output for anyone"
            yield Problem("private-file", entry.origin, message)
        elif path.endswith("/.env"):
            message = "a .env file is in the output for anyone who gets it"
            yield Problem("private-file", entry.origin, message)
        if entry.size < 1024 and entry.head(len(_LFS_POINTER)) == _LFS_POINTER:
            message = "a Git LFS pointer stands in for the file, so the task runs on a text stub"
            yield Problem("lfs-pointer", entry.origin, message)

    for path, entry in entries.items():
        if S_ISDIR(entry.mode) and _STEP_SOLUTION.fullmatch(path) and not solves(entries, path):
            message = "a step's solution/ has no solve.sh, so the oracle fails at that step"
            yield Problem("step-without-solve", entry.origin, message)


def solves(entries: Entries, folder: str) -> bool:
    return is_file(entries, f"{folder}/solve.sh") or is_file(entries, f"{folder}/solve.bat")


def has_solution(entries: Entries) -> bool:
    """Whether Harbor's oracle has anything to run."""
    return solves(entries, "solution") or any(map(_STEP_SOLUTION.fullmatch, entries))


def _line_ends(path: str, entry: Entry) -> Iterator[Problem]:
    before, found, _ = entry.head(MIB).partition(b"\r\n")
    if found:
        effect = "writes no reward" if path.endswith("test.sh") else "scores 0 with no error"
        message = f"the script has CRLF line ends, so it breaks and the trial {effect}"
        yield Problem("crlf-script", entry.origin, message, before.count(b"\n") + 1)
