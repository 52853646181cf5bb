"""The rows of a template's tasks.jsonl, and each row's fields."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..base.names import is_file_name
from ..base.problems import Problem, Refused, os_errors, refused
from ..base.reading import MAX_DATA, decode, parse_json, too_large

ROWS_FILE = "tasks.jsonl"
ROW_FOLDERS = "rows"
_ROOT_NAMES = frozenset(
    {
        *("dataset.toml", ROWS_FILE, "task_data.py", "verifier.py", "missing_reward.py"),
        *("manifest.toml", "compose-images.json", "built-images.json"),
        "built-images.json.lock",
    }
)


class Row(NamedTuple):
    """Where a row is. Its fields are read again when needed, which saves memory."""

    line: int
    offset: int
    length: int
    digest: str


def find_rows(path: str, problems: list[Problem]) -> Iterator[tuple[str, Row]]:
    """Yield each good row with its id, and add the bad ones to `problems`."""
    offset = line = rows = 0
    with os_errors("unreadable", path), open(path, "rb") as file:
        while data := file.readline(MAX_DATA + 1):
            line += 1
            offset += len(data)
            if len(data) > MAX_DATA:
                raise too_large(path, "the row", MAX_DATA, line)
            if not (text := decode(data, path, line).strip()):
                continue
            rows += 1
            if rows == 1 and text.startswith("["):
                message = "the file is a JSON array, but must have one JSON object a line"
                raise refused("bad-row", path, message, line)
            try:
                task_id, _ = _parse(text, path, line)
            except Refused as refusal:
                problems += refusal.problems
            else:
                yield task_id, Row(line, offset - len(data), len(data), _digest(data))
    if not rows:
        raise refused("no-tasks", path, "the file has no rows", help="add one JSON object a line")


def read_fields(path: str, row: Row, warnings: list[Problem]) -> dict[str, Any]:
    with os_errors("unreadable", path), open(path, "rb") as file:
        file.seek(row.offset)
        data = file.read(row.length)
    if _digest(data) != row.digest:
        raise refused("changed-while-read", path, "the file changed during the build", row.line)
    text = decode(data, path, row.line).strip()
    fields = _parse(text, path, row.line)[1]
    warnings += _odd_json_warnings(text, "")
    return fields


def parse_fields(data: bytes, path: str, warnings: list[Problem]) -> dict[str, Any]:
    """Parse the fields in a task_data.json."""
    fields = parse_json(text := decode(data, path), path, "bad-json")
    warnings += _odd_json_warnings(text, path)
    _check_field_names(fields, path)
    return fields


def _check_field_names(fields: dict[str, Any], path: str, line: int = 1, task: str = "") -> None:
    for name in fields:
        if name.startswith("_ng_"):
            message = f"the field {name!r} starts with _ng_"
            raise Refused(Problem("reserved-field", path, message, line, task))


def _odd_json_warnings(text: str, path: str) -> list[Problem]:
    """Warn of valid JSON that Python reads in another way than the author may think."""
    found = []

    def number(spelling: str) -> None:
        if not math.isfinite(float(spelling)):
            found.append(
                f"{spelling:.20} is not a finite number, so it is published as invalid JSON"
            )

    def pairs(items: list[tuple[str, Any]]) -> None:
        repeated = [key for key, times in Counter(key for key, _ in items).items() if times > 1]
        found.extend(
            f"the key {key!r:.80} repeats, and only its last value counts" for key in repeated
        )

    json.loads(text, parse_float=number, parse_constant=number, object_pairs_hook=pairs)
    return [Problem("odd-json", path, message) for message in dict.fromkeys(found)]


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data.strip(), digest_size=16).hexdigest()


def _parse(text: str, path: str, line: int) -> tuple[str, dict[str, Any]]:
    fields = parse_json(text, path, "bad-row", line)
    task_id = fields.pop("task_id", None)
    if fault := _id_fault(task_id):
        detail = "" if task_id is None else f"task_id is {json.dumps(task_id):.300}"
        raise Refused(Problem("bad-task-id", path, fault, line, detail=detail))
    if "task_data" in fields:
        if len(fields) > 1:
            beside = ", ".join(sorted(fields.keys() - {"task_data"}))
            message = f"a row with task_data has no other key, but this has {beside}"
            raise Refused(Problem("bad-row", path, message, line, task_id))
        if not isinstance(fields := fields["task_data"], dict):
            raise Refused(Problem("bad-row", path, "task_data is not an object", line, task_id))
    _check_field_names(fields, path, line, task_id)
    return task_id, fields


def _id_fault(task_id: object) -> str | None:
    if task_id is None:
        return "the row has no task_id"
    if not isinstance(task_id, str) or not task_id:
        return "task_id must be a non-empty string, in quotes"
    if task_id.startswith("."):
        return "task_id starts with a dot, which would hide its folder"
    if not is_file_name(task_id):
        return "task_id is not one folder name"
    if len(task_id.encode()) > 255:
        return "task_id is over 255 bytes"
    if task_id in _ROOT_NAMES:
        return "task_id is the name of a file that a dataset root may hold"
    return None
