"""The pool runs Python verifiers, in one `server.py` process for each core."""

import json
import os
import queue
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ..base.problems import os_errors

_SERVER = os.path.join(os.path.dirname(__file__), "server.py")


class Request(NamedTuple):
    """A request asks for one run of a verifier, on a copy of `workspace` or an empty one."""

    tests: str
    hidden: list[str]
    """The container would not get these paths of `tests`."""
    verifier: str
    timeout: float
    env: dict[str, str]
    cold: bool
    """The run needs a Python that has imported nothing, since a file shadows a module."""
    workspace: str = ""
    answer: bytes = b""
    answer_files: tuple[str, ...] = ()
    """The answer is written to these paths in the workspace."""


class Reply(NamedTuple):
    rewards: dict[str, Any]
    log: str
    fault: str
    """Why the run did not end by itself."""


class Pool:
    def __init__(self, size: int, scratch: str) -> None:
        self._scratch, self._closed = scratch, False
        self._servers: list[subprocess.Popen[str]] = []
        self._idle: queue.SimpleQueue[subprocess.Popen[str]] = queue.SimpleQueue()
        for _ in range(size):
            self._idle.put(self._start())

    def run(self, request: Request) -> Reply:
        answer = request.answer.decode("latin-1")
        server = self._idle.get()
        assert server.stdin and server.stdout
        try:
            print(json.dumps(request._asdict() | {"answer": answer}), file=server.stdin, flush=True)
            reply = json.loads(server.stdout.readline())
        except (OSError, ValueError):
            if not self._closed:
                server = self._start()  # Otherwise the next task would fail too.
            return Reply({}, "", "it ended the process that started it")
        finally:
            self._idle.put(server)
        files = reply["rewards"]
        rewards: dict[str, Any] = {}
        with suppress(KeyError, ValueError, TypeError):
            text = files.get("reward.json")
            rewards = dict(json.loads(text)) if text else {"reward": float(files["reward.txt"])}
        return Reply(rewards, reply["log"], reply["fault"])

    def close(self) -> None:
        self._closed = True
        for server in self._servers:
            assert server.stdin
            with suppress(OSError):
                server.stdin.close()
            server.wait()

    def _start(self) -> subprocess.Popen[str]:
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command, pipe = [sys.executable, "-B", "-P", "-u", _SERVER, self._scratch], subprocess.PIPE
        with os_errors("write-failed", _SERVER):
            server = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, text=True, env=env, start_new_session=True
            )
        self._servers.append(server)
        return server


@contextmanager
def pool(size: int) -> Iterator[Pool]:
    with tempfile.TemporaryDirectory(prefix="grade-", ignore_cleanup_errors=True) as scratch:
        servers = Pool(size, scratch)
        try:
            yield servers
        finally:
            servers.close()
