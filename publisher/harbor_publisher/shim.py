"""The files that let Harbor run a Python verifier."""

import json
import os
import shlex
from functools import cache
from typing import Any

from .plan import FILE, FOLDER, SCRIPT, Entries, Entry
from .problems import refused
from .reading import MAX_SCRIPT, lookup, read_bytes

_CONTAINER = os.path.join(os.path.dirname(__file__), "container")
HELPERS = {
    "nemo_gym": {"verifiers"},
    "nemo_gym.verifiers": {"exact_match", "numeric_match", "final_text", "files"},
    "nemo_gym.verifiers.files": {"file_exists", "read_text", "text_file_equals"},
}
"""What a verifier can import from each module in the container."""


def separate_verifier_mode(config: dict[str, Any]) -> str | None:
    """Why the parsed task.toml grades in a separate container, or None if it does not."""
    mode = lookup(config, "verifier", "environment_mode")
    if mode == "separate":
        return '[verifier] environment_mode = "separate"'
    if mode is None and lookup(config, "verifier", "environment") is not None:
        return "a [verifier.environment] table with no environment_mode"
    return None


def shim(verifier: str, config: dict[str, Any], fields: dict[str, Any], data_file: str) -> Entries:
    """The entries under tests/ that run the module at `tests/<verifier>`."""
    workdir = lookup(config, "environment", "workdir") or "."
    if not isinstance(workdir, str) or "\0" in workdir:
        cure = 'write it as workdir = "/app"'
        raise refused("bad-toml", "", "[environment].workdir is not a path", help=cure)
    script = _file("test.sh").replace(b"@VERIFIER@", verifier.encode())
    script = script.replace(b"@WORKSPACE@", shlex.quote(workdir).encode())
    data = json.dumps(fields, indent=2, sort_keys=True) + "\n"
    entries = {
        "tests/test.sh": Entry(SCRIPT, "", script),
        "tests/.ng": Entry(FOLDER, ""),
        "tests/.ng/task_data.json": Entry(FILE, data_file, data.encode()),
        "tests/.ng/nemo_gym": Entry(FOLDER, ""),
        "tests/.ng/nemo_gym/verifiers": Entry(FOLDER, ""),
    }
    for path in (
        "run_verifier.py",
        "nemo_gym/__init__.py",
        "nemo_gym/verifiers/__init__.py",
        "nemo_gym/verifiers/files.py",
    ):
        entries[f"tests/.ng/{path}"] = Entry(FILE, "", _file(path))
    return entries


@cache
def _file(path: str) -> bytes:
    return read_bytes(f"{_CONTAINER}/{path}", MAX_SCRIPT)
