"""The folder of `passes=` carries verdicts between machines. Each run adds one file.

A file has its format in the first line, and then a verdict a line. Each line ends in a checksum of
all lines up to it, so a file is whole after every verdict, and an edit anywhere in it is seen.
"""

import json
import os
import re
import tempfile
import zlib

from ..base.problems import Problem, Refused, os_errors, refused
from ..base.reading import MIB, decode, read_bytes
from .verdicts import Verdict

FORMAT = 2
"""Format 1 had no `note`, and so no reward and no inputs."""
_MAX_FILE = 256 * MIB
_FIELDS = {"task": str, "result": str, "key": str, "run": str, "serial": int, "forced": bool}


class PassesFolder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file = ""
        self._checksum = self._size = 0

    def read(self) -> tuple[list[Verdict], list[Problem]]:
        """Read every file at any depth, and give a warning for each that is damaged."""
        if os.path.lexists(self._folder) and not os.path.isdir(self._folder):
            hint = "name a folder; it is made if it is absent"
            raise refused("bad-variable", self._folder, "passes= names a file", help=hint)
        verdicts, warnings = [], []

        def unreadable(error: OSError) -> None:
            if os.path.lexists(error.filename):
                message = f"the folder cannot be read: {error.strerror}"
                warnings.append(Problem("bad-passes", error.filename, message))

        for folder, inner, names in os.walk(self._folder, onerror=unreadable):
            inner[:] = [name for name in inner if not name.startswith(".")]
            for path in (f"{folder}/{name}" for name in names if not name.startswith(".")):
                try:
                    verdicts += _read_file(path)
                except Refused as refusal:
                    [fault] = refusal.problems
                    message = f"the file's passes are ignored: {fault.message}"
                    hint = "" if path.endswith(".jsonl") else "give passes a folder of their own"
                    warnings.append(Problem("bad-passes", path, message, fault.line, help=hint))
        return verdicts, warnings

    def make(self) -> None:
        """Make the folder before the first trial, so that no paid verdict is lost."""
        with os_errors("write-failed", self._folder):
            os.makedirs(self._folder, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()

    def write(self, verdict: Verdict) -> None:
        """Append a line in one system call, so that a killed run leaves no half of one."""
        fields = {name: getattr(verdict, name) for name in (*_FIELDS, "note")}
        checksum = _chained(self._checksum, fields)
        text = json.dumps(fields | {"sum": checksum}) + "\n"
        if not self._size:
            self._file = f"{self._folder}/{verdict.run}.jsonl"
            text = json.dumps({"format": FORMAT}) + "\n" + text
        with os_errors("write-failed", self._file):
            os.makedirs(self._folder, exist_ok=True)
            with open(self._file, "ab") as file:
                file.truncate(self._size)  # A full disk may have cut the line before this one.
                file.write(text.encode())
        self._checksum, self._size = checksum, self._size + len(text)


def _read_file(path: str) -> list[Verdict]:
    def damaged(line: int) -> Refused:
        return refused("bad-passes", path, "it is damaged, or no run wrote it", line)

    if not os.path.isfile(path):
        raise damaged(1)
    lines = decode(read_bytes(path, _MAX_FILE), path).split("\n")
    if path.endswith(".jsonl") and _is_cut(lines[-1]):
        lines.pop()
    verdicts, checksum, version = [], 0, 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            item = json.loads(line)
            if not version:
                version = item["format"]
                if version > FORMAT:
                    raise refused("bad-passes", path, "it is from a newer doit-harbor", number)
                if version not in (1, FORMAT):
                    raise damaged(number)
                continue
            fields = {name: kind(item[name]) for name, kind in _FIELDS.items()}
            if version > 1:
                fields["note"] = item["note"]
            checksum = _chained(checksum, fields)
            if item["sum"] != checksum or not re.fullmatch("[0-9a-f]{20}", item["run"]):
                raise damaged(number)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise damaged(number) from None
        verdicts.append(Verdict(**fields))
    return verdicts


def _is_cut(line: str) -> bool:
    """Tell whether this is the start of one of our lines, as a full disk leaves it."""
    if not any(start.startswith(line[: len(start)]) for start in ('{"format": ', '{"task": ')):
        return False
    return not re.search(r'"(format|sum)": \d+}', line)


def _chained(checksum: int, fields: dict[str, object]) -> int:
    return zlib.crc32(json.dumps(fields).encode(), checksum)
