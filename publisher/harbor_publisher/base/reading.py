"""Reading and parsing of files, within limits and with errors that name the line."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from .problems import Problem, Refused, os_errors, refused

MIB = 1 << 20
MAX_TASK_TOML = 1 * MIB
MAX_SCRIPT = 4 * MIB
"""The limit for a verifier or an ignore file."""
MAX_DATA = 32 * MIB
"""The limit for a row, a task_data.json, a template file or dataset.toml."""
MAX_RENDERED = 64 * MIB
"""The limit for an answer.md, or for all that one row renders."""
MAX_NESTING = 100
"""The limit for the depth of JSON, TOML and folders."""
_MOST_SHOWN = 120

_MOST_KEY_WORK = 1_000_000

# Each closing quote is optional, so that text which is not TOML is scanned only once too.
TOML_STRING = r"""
    \"\"\"(?:[^"\\]++|\\.|"(?!""))*+"{0,5} | '''(?:[^']++|'(?!''))*+'{0,5}
    | "(?:[^"\\\n]++|\\.)*+"? | '[^'\n]*+'?
"""
_NOT_KEYS = re.compile(TOML_STRING + r"| \#[^\n]*", re.VERBOSE | re.DOTALL)
_LONG_KEY = re.compile(r"(?:\.[ \t]*+[\w-]++[ \t]*+){8,}+")


def read_bytes(path: str, limit: int) -> bytes:
    with os_errors("unreadable", path), open(path, "rb") as file:
        if file.seek(0, 2) > limit:
            raise too_large(path, "the file", limit)
        file.seek(0)
        return file.read()


def too_large(path: str, what: str, limit: int, line: int = 1) -> Refused:
    return refused("too-large", path, f"{what} is over the limit of {limit // MIB} MiB", line)


def too_deep(path: str, line: int = 1) -> Refused:
    return refused("too-deep", path, f"nesting is over the limit of {MAX_NESTING} levels", line)


def decode(data: bytes, path: str, line: int = 1) -> str:
    """Decode UTF-8 and drop a BOM, or refuse the file. `data` starts at `line` of the file."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        message = f"not UTF-8 text: byte {error.object[error.start]:#04x} cannot be decoded"
        raise refused("bad-encoding", path, message, line) from None
    if "\0" in text:
        line += text.count("\n", 0, text.index("\0"))
        raise refused("bad-encoding", path, "not UTF-8 text: it holds NUL bytes", line)
    return text


def as_text(data: bytes) -> str:
    """Decode bytes that are only searched or shown, so that a bad byte is no error."""
    return data.decode("utf-8-sig", errors="replace")


class RespelledFloat(float):
    """Python would write this number in another way than its JSON file does, as with 3.10."""

    spelling: str


def _float(spelling: str) -> float:
    if repr(number := float(spelling)) != spelling:
        number = RespelledFloat(spelling)
        number.spelling = spelling
    return number


_JSON = json.JSONDecoder(parse_float=_float)


def parse_json(text: str, path: str, code: str, line: int = 1) -> dict[str, Any]:
    try:
        value = _JSON.decode(text)
    except json.JSONDecodeError as error:
        raise refused(code, path, f"not valid JSON: {error.msg}", line + error.lineno - 1) from None
    except ValueError as error:
        raise refused(code, path, f"not valid JSON: {error}", line) from None
    except RecursionError:
        raise too_deep(path, line) from None
    if not isinstance(value, dict):
        found = "an array" if isinstance(value, list) else "a single value"
        raise refused(code, path, f"expected a JSON object, found {found}", line)
    if text.count("{") + text.count("[") > MAX_NESTING:
        _check_nesting(value, path, line)
    return value


def parse_toml(text: str, path: str) -> dict[str, Any]:
    """Parse with tomllib, as Harbor does."""
    # tomllib needs memory quadratic in the parts of a dotted key, so long ones are never parsed.
    if text.count(".") > MAX_NESTING:
        parts = [key.count(".") for key in _LONG_KEY.findall(_NOT_KEYS.sub("s", text))]
        if sum(number**2 for number in parts) > _MOST_KEY_WORK:
            raise too_deep(path)
    try:
        value = tomllib.loads(text)
    except ValueError as error:
        message, _, where = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", where)
        line = int(found[1]) if found else text.rstrip().count("\n") + 1
        shown = text.split("\n")[line - 1].strip()[:_MOST_SHOWN]
        problem = Problem("bad-toml", path, f"not valid TOML: {message}", line, detail=shown)
        raise Refused(problem) from None
    except RecursionError:
        raise too_deep(path) from None
    _check_nesting(value, path, 1)
    return value


def lookup(data: Any, *keys: str) -> Any:
    """Return `data[key][key]...`, or None where a table is absent or is no table."""
    for key in keys:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def _check_nesting(value: Any, path: str, line: int) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise too_deep(path, line)
