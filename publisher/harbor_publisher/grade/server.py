"""Runs a published runner again and again, each time in a fork of this warm Python.

Each line of stdin is a request, and gets a line of stdout. It ends, with any run, when stdin does.
It is started as a script, and imports nothing of ours that a verifier could find.
"""

import importlib
import json
import os
import runpy
import select
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

_RUNNERS_IMPORTS = (
    "asyncio",
    "decimal",
    "inspect",
    "numbers",
    "pkgutil",
    "subprocess",
    "traceback",
)


def serve() -> None:
    for name in _RUNNERS_IMPORTS:
        importlib.import_module(name)
    for line in sys.stdin:
        with tempfile.TemporaryDirectory(prefix="grade-", ignore_cleanup_errors=True) as scratch:
            try:
                reply = _grade(json.loads(line), Path(scratch).resolve())
            except OSError as error:
                reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


def _grade(request: dict[str, Any], top: Path) -> dict[str, Any]:
    """The run gets copies, so that it can change nothing that another sees."""
    shutil.copytree(request["tests"], top / "tests")
    if request["workspace"]:
        shutil.copytree(request["workspace"], top / "workspace", symlinks=True)
    for name in ("workspace", "logs", "tmp"):
        (top / name).mkdir(exist_ok=True)
    if request["answer"] is not None:
        (top / "workspace/answer.md").write_bytes(request["answer"].encode("latin-1"))
    ended, alive = os.pipe()
    if not (child := os.fork()):
        _run(request, top)
    os.close(alive)
    in_time = _wait(child, ended, request["timeout"])
    os.close(ended)
    rewards = {file.name: file.read_text() for file in (top / "logs").glob("reward.*") if in_time}
    log = (top / "log").read_bytes()[-16_384:].decode(errors="replace") if in_time else ""
    return {"in_time": in_time, "rewards": rewards, "log": log.replace(f"{top}/tests", "/tests")}


def _wait(child: int, ended: int, timeout: float) -> bool:
    """Whether the run ended in time. Nothing that it started is left."""
    limit, in_time = time.monotonic() + timeout, False
    while not in_time and time.monotonic() < limit:
        if sys.stdin in select.select([ended, sys.stdin], [], [], 0.05)[0]:
            break
        in_time = os.waitpid(child, os.WNOHANG)[0] == child
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    if not in_time:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    return in_time


def _run(request: dict[str, Any], top: Path) -> NoReturn:
    try:
        os.setsid()
        log = os.open(top / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for descriptor, file in enumerate([os.open(os.devnull, os.O_RDONLY), log, log]):
            os.dup2(file, descriptor)
        os.chdir(top / "workspace")
        os.environ.update(request["env"], TMPDIR=str(top / "tmp"))
        tempfile.tempdir = None
        sys.argv = ["", request["verifier"], str(top / "workspace"), str(top / "logs")]
        runpy.run_path(str(top / "tests/.ng/run_verifier.py"), run_name="__main__")
    finally:
        os._exit(0)


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        serve()
