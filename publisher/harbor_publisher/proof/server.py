"""A server that runs each task's run_verifier.py in a fork, which saves Python's start.

Each line of stdin is a request, and gets a line of stdout. It ends, with any run, when stdin does.
It is started as a script, and imports nothing of ours that a verifier could find.
"""

import ctypes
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

_RUNNERS_IMPORTS = "asyncio decimal inspect numbers pkgutil subprocess traceback"
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH")
"""A container has none of this machine's variables, but this machine's programs need these."""
_PR_SET_PDEATHSIG = 1


def serve(parent: str) -> None:
    for name in _RUNNERS_IMPORTS.split():
        importlib.import_module(name)
    for line in sys.stdin:
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as scratch:
            try:
                reply = _grade(json.loads(line), Path(scratch).resolve())
            except OSError as error:
                reply = {"rewards": {}, "log": "", "fault": f"it could not be run: {error}"}
        print(json.dumps(reply), flush=True)


def _grade(request: dict[str, Any], top: Path) -> dict[str, Any]:
    """Run a verifier on copies, so that it can change nothing that another sees."""
    hidden = {os.path.join(request["tests"], path) for path in request["hidden"]}

    def ignored(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if os.path.join(folder, name) in hidden]

    shutil.copytree(request["tests"], top / "tests", ignore=ignored)
    if request["workspace"]:
        shutil.copytree(request["workspace"], top / "workspace", symlinks=True)
    for name in ("workspace", "logs", "tmp"):
        (top / name).mkdir(exist_ok=True)
    for name in request["answer_files"]:
        file = top / "workspace" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(request["answer"].encode("latin-1"))
        if name.endswith(".sh"):  # A trial makes a pasted example executable too.
            file.chmod(0o755)
    ended, alive = os.pipe()
    if not (child := os.fork()):
        _run(request, top)
    os.close(alive)
    in_time = _wait(child, ended, request["timeout"])
    os.close(ended)
    if not in_time:
        return {"rewards": {}, "log": "", "fault": "it timed out"}
    files = [top / "logs/reward.txt", top / "logs/reward.json"]
    rewards = {file.name: _tail(file) for file in files if file.is_file()}
    log = _tail(top / "log").replace(f"{top}/tests", "/tests")
    return {"rewards": rewards, "log": log, "fault": ""}


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 20)))
        return file.read(1 << 20).decode(errors="replace")


def _wait(child: int, ended: int, timeout: float) -> bool:
    """Return whether the run ended in time, and kill all that it started."""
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
        if sys.platform == "linux":  # It ends with the server, even if it has killed that itself.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        log = os.open(top / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for descriptor, file in enumerate([os.open(os.devnull, os.O_RDONLY), log, log]):
            os.dup2(file, descriptor)
        os.chdir(top / "workspace")
        for name in os.environ.keys() - _INHERITED:
            del os.environ[name]
        os.environ.update(request["env"], TMPDIR=str(top / "tmp"))
        os.environ["NG_PYTHONPATH"] = os.environ.pop("PYTHONPATH", "")  # test.sh does this too.
        tempfile.tempdir = None
        runner = str(top / "tests/.ng/run_verifier.py")
        sys.argv = [runner, request["verifier"], str(top / "workspace"), str(top / "logs")]
        if request["cold"]:
            os.execv(sys.executable, [sys.executable, "-B", *sys.argv])
        runpy.run_path(runner, run_name="__main__")
    finally:
        os._exit(0)


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        serve(sys.argv[1])
