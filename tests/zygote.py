"""Starts doit processes by forking one that has imported doit and Harbor, which saves a second."""

import atexit
import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

DOIT = "from doit.__main__ import main; main()"
# Root ignores permission bits, which users' processes do not.
CAPABILITIES = "--bounding-set=-dac_override,-dac_read_search,-fowner"
AS_USER = [shutil.which("setpriv"), CAPABILITIES] if os.geteuid() == 0 else []


@cache
def _server():
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command, pipe = [*AS_USER, sys.executable, "-P", __file__], subprocess.PIPE
    server = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)
    atexit.register(server.communicate)
    return server


def fork(code, args, cwd, env, umask=0o022):
    """Run Python `code` in a new process. Returns its status, stdout and stderr."""
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        request = [code, args, cwd, env, umask, out.name, err.name]
        print(json.dumps(request, default=str), file=_server().stdin, flush=True)
        return int(_server().stdout.readline()), out.read(), err.read()


def serve():
    import ctypes  # noqa: F401

    import doit.__main__  # noqa: F401
    import harbor.models.dataset.manifest
    import harbor.models.task.task  # noqa: F401
    import pathspec  # noqa: F401
    import tomlkit  # noqa: F401

    import doit_harbor  # noqa: F401

    gc.freeze()
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        code, args, cwd, env, umask, *logs = json.loads(line)
        os.chdir(cwd)
        os.umask(umask)
        os.environ.clear()
        os.environ.update(env)
        sys.path[:0] = filter(None, [env.get("PYTHONPATH")])
        for descriptor, file in enumerate([os.devnull, *logs]):
            os.dup2(os.open(Path(file), os.O_RDWR | os.O_APPEND), descriptor)
        sys.argv = ["doit", *args]
        status = 0
        try:
            exec(code, {})
        except SystemExit as end:
            status = end.code or 0
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
            status = 1
        if isinstance(status, str):
            status = print(status, file=sys.stderr) or 1
        sys.stdout.flush()
        os._exit(status)


if __name__ == "__main__":
    serve()
