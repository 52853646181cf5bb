"""A folder of verdicts, in which trials travel between machines. Each run adds one file.

A file has its format in the first line, and then a verdict a line. Each line ends in a checksum of
all lines up to it, so a file is whole after every verdict, and an edit anywhere in it is seen.
"""

import json
import os
import re
import tempfile
import zlib

from ..base.problems import Problem, Refused, os_errors, refused
from ..base.reading import MIB, numbered_lines
from .verdicts import Verdict

FORMAT = 1
_MAX_FILE = 256 * MIB
_FIELDS = {"task": str, "result": str, "key": str, "run": str, "serial": int, "forced": bool}


class PassesFolder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file = ""
        self._checksum = 0

    def read(self) -> tuple[list[Verdict], list[Problem]]:
        """The verdicts of every file at any depth, and a warning for each that is damaged."""
        if os.path.lexists(self._folder) and not os.path.isdir(self._folder):
            cure = "name a folder; it is made if it is absent"
            raise refused("bad-variable", self._folder, "passes= names a file", help=cure)
        verdicts, warnings = [], []

        def unreadable(error: OSError) -> None:
            if os.path.lexists(error.filename):
                message = f"the folder gives no pass: {error.strerror}"
                warnings.append(Problem("bad-passes", error.filename, message))

        for folder, inner, names in os.walk(self._folder, onerror=unreadable):
            inner[:] = [name for name in inner if not name.startswith(".")]
            for path in (f"{folder}/{name}" for name in names if not name.startswith(".")):
                try:
                    verdicts += _read_file(path)
                except Refused as refusal:
                    [fault] = refusal.problems
                    message = f"the file gives no pass: {fault.message}"
                    cure = "" if path.endswith(".jsonl") else "give passes a folder of their own"
                    warnings.append(Problem("bad-passes", path, message, fault.line, help=cure))
        return verdicts, warnings

    def make(self) -> None:
        """Before the first trial, so that none is paid for whose verdict cannot be written."""
        with os_errors("write-failed", self._folder):
            os.makedirs(self._folder, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()

    def write(self, verdict: Verdict) -> None:
        """In one system call, so that a run which is killed leaves no half of a line."""
        fields = {name: getattr(verdict, name) for name in _FIELDS}
        self._checksum = _chained(self._checksum, fields)
        text = json.dumps(fields | {"sum": self._checksum}) + "\n"
        if not self._file:
            self._file = f"{self._folder}/{verdict.run}.jsonl"
            text = json.dumps({"format": FORMAT}) + "\n" + text
        with os_errors("write-failed", self._file):
            os.makedirs(self._folder, exist_ok=True)
            with open(self._file, "ab") as file:
                file.write(text.encode())


def _read_file(path: str) -> list[Verdict]:
    def damaged(line: int) -> Refused:
        return refused("bad-passes", path, "it is damaged, or no run wrote it", line)

    lines = numbered_lines(path, _MAX_FILE) if os.path.isfile(path) else []
    if not lines:
        raise damaged(1)
    verdicts, checksum = [], 0
    for index, (number, line) in enumerate(lines):
        try:
            item = json.loads(line)
            if index == 0:
                if item["format"] > FORMAT:
                    raise refused("bad-passes", path, "it is from a newer doit-harbor", number)
                if item["format"] != FORMAT:
                    raise damaged(number)
                continue
            fields = {name: kind(item[name]) for name, kind in _FIELDS.items()}
            checksum = _chained(checksum, fields)
            if item["sum"] != checksum or not re.fullmatch("[0-9a-f]{20}", item["run"]):
                raise damaged(number)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise damaged(number) from None
        verdicts.append(Verdict(**fields))
    return verdicts


def _chained(checksum: int, fields: dict[str, object]) -> int:
    return zlib.crc32(json.dumps(fields).encode(), checksum)
