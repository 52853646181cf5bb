"""Starts doit processes by forking one that has imported Harbor, for tests that need thousands.

Only other people's packages are imported before the fork.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

DOIT = "from doit.__main__ import main; main()"


class Zygote(subprocess.Popen):
    def __init__(self):
        from repo import AS_USER, environment

        command, pipe = [*AS_USER, sys.executable, __file__], subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, text=True, env=environment())

    def run(self, folder, *args, before="", code=DOIT):
        """Run the Python `before`, and then doit, in a new process in `folder`."""
        from repo import Result

        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
            request = [str(folder), args, f"{before}\n{code}", out.name, err.name]
            print(json.dumps(request), file=self.stdin, flush=True)
            result = Result(int(self.stdout.readline()), out.read(), err.read())
        assert "Traceback" not in result.out + result.err, result.out + result.err
        return result


def serve():
    import doit.__main__  # noqa: F401
    import harbor.models.dataset.manifest
    import harbor.models.task.task  # noqa: F401
    import pathspec  # noqa: F401
    import tomlkit  # noqa: F401

    gc.freeze()
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        folder, args, code, *logs = json.loads(line)
        os.chdir(folder)
        for descriptor, log in enumerate(logs, 1):
            os.dup2(os.open(Path(log), os.O_WRONLY | os.O_APPEND), descriptor)
        sys.argv = ["doit", *args]
        status = 0
        try:
            exec(code, {})
        except SystemExit as end:
            status = end.code or 0
        sys.stdout.flush()
        os._exit(status)


if __name__ == "__main__":
    serve()
