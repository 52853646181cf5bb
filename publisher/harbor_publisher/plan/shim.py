"""The shim is the set of generated files that lets Harbor run a Python verifier."""

import json
import os
import shlex
from collections.abc import Mapping
from functools import cache, partial
from stat import S_ISREG
from typing import Any

from ..base.problems import refused
from ..base.reading import MAX_SCRIPT, lookup, read_bytes
from ..model.entries import FILE, FOLDER, SCRIPT, Entries, Entry, is_file
from ..model.plan import Plan
from ..source.reader import Reads
from .verifier_image import add_verifier_image

HELPERS_PATH = os.path.join(os.path.dirname(os.path.dirname(__file__)), "container")
"""The folder of the `nemo_gym` helpers, for an author's own tests."""
HELPERS = {
    "nemo_gym": {"verifiers"},
    "nemo_gym.verifiers": {"exact_match", "numeric_match", "final_text", "files"},
    "nemo_gym.verifiers.files": {"file_exists", "read_text", "text_file_equals"},
}
"""A verifier can import these names from each module in the container."""


def add_shim(plan: Plan, reads: Reads) -> None:
    plan.verifier = verifier = _verifier(plan, reads)
    if verifier is None:
        return
    workdir = lookup(plan.config, "environment", "workdir") or "."
    if not isinstance(workdir, str) or "\0" in workdir:
        advice = 'write it as workdir = "/app"'
        raise refused("bad-toml", "", "[environment].workdir is not a path", help=advice)
    plan.entries.setdefault("tests", Entry(FOLDER, ""))
    if reason := separate_verifier_mode(plan.config):
        workdir = add_verifier_image(plan, reason, reads.options.verifier_image)
    plan.workspace = workdir
    if is_file(plan.entries, "tests/verifier.py"):
        plan.generate(shim("verifier.py", workdir, plan.fields, plan.fields_file))
    else:
        plan.generate(shim(".ng/verifier.py", workdir, plan.fields, plan.fields_file))
        plan.generate({"tests/.ng/verifier.py": verifier})


def _verifier(plan: Plan, reads: Reads) -> Entry | None:
    """Find the Python verifier that grades the task, if there is one."""
    if plan.config.get("steps") or "tests/test.sh" in plan.entries:
        return None
    if is_file(plan.entries, "tests/verifier.py"):
        return plan.entries["tests/verifier.py"]
    if plan.has_own_tests:
        return None
    for home in reads.task.homes(reads.reader.root):
        path = f"{home}/verifier.py"
        if found := reads.shared("file", path):
            if not S_ISREG(found[""].st_mode):
                raise refused("unreadable", path, "it is not a regular file")
            return Entry(FILE, path, reads.reader.once(path, partial(read_bytes, path, MAX_SCRIPT)))
    return None


def separate_verifier_mode(
    config: Mapping[str, Any] | None = None, *, data: Mapping[str, Any] | None = None
) -> str | None:
    """Say why the parsed task.toml grades in a separate container. Gym's name for it is `data`."""
    config = data if config is None else config
    mode = lookup(config, "verifier", "environment_mode")
    if mode == "separate":
        return '[verifier] environment_mode = "separate"'
    if mode is None and lookup(config, "verifier", "environment") is not None:
        return "a [verifier.environment] table with no environment_mode"
    return None


def shim(verifier: str, workdir: str, fields: dict[str, Any], data_file: str) -> Entries:
    """Return the entries under tests/ that run the module at `tests/<verifier>`."""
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
    return read_bytes(f"{HELPERS_PATH}/{path}", MAX_SCRIPT)
