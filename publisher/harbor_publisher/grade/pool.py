"""A server on each core, and what a verifier's run comes to."""

import json
import os
import queue
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ..base.problems import os_errors, refused
from ..base.reading import lookup
from ..model.plan import Plan

_SERVER = os.path.join(os.path.dirname(__file__), "server.py")
_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_HARBORS_TIMEOUT = 600


class Reply(NamedTuple):
    rewards: dict[str, Any]
    log: str
    in_time: bool


class Pool:
    def __init__(self, servers: list[subprocess.Popen[str]]) -> None:
        self._idle: queue.SimpleQueue[subprocess.Popen[str]] = queue.SimpleQueue()
        for server in servers:
            self._idle.put(server)

    def run(self, plan: Plan, folder: str, answer: bytes | None, workspace: str = "") -> Reply:
        """Grade a copy of `workspace`, or an empty one, with `answer` for its answer.md."""
        timeout = lookup(plan.config, "verifier", "timeout_sec")
        request = {
            "tests": f"{folder}/tests",
            "verifier": "verifier.py" if "tests/verifier.py" in plan.entries else ".ng/verifier.py",
            "workspace": workspace,
            "answer": None if answer is None else answer.decode("latin-1"),
            "timeout": timeout if isinstance(timeout, int | float) else _HARBORS_TIMEOUT,
            "env": _environment(plan),
        }
        server = self._idle.get()
        assert server.stdin and server.stdout
        try:
            print(json.dumps(request), file=server.stdin, flush=True)
            reply = json.loads(server.stdout.readline())
        except (OSError, ValueError):
            reply = {"error": "the verifier ended the process that started it"}
        finally:
            self._idle.put(server)
        if "error" in reply:
            raise refused("no-reward", "", f"the verifier could not be run: {reply['error']}")
        files = reply["rewards"]
        rewards: dict[str, Any] = {}
        with suppress(KeyError, ValueError):
            text = files.get("reward.json")
            rewards = dict(json.loads(text)) if text else {"reward": float(files["reward.txt"])}
        return Reply(rewards, reply["log"], reply["in_time"])


@contextmanager
def pool(size: int) -> Iterator[Pool]:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command, pipe = [sys.executable, "-B", "-P", "-u", _SERVER], subprocess.PIPE
    with os_errors("write-failed", _SERVER):
        servers = [
            subprocess.Popen(
                command, stdin=pipe, stdout=pipe, text=True, env=env, start_new_session=True
            )
            for _ in range(size)
        ]
    try:
        yield Pool(servers)
    finally:
        for server in servers:
            assert server.stdin
            with suppress(OSError):
                server.stdin.close()
            server.wait()


def _environment(plan: Plan) -> dict[str, str]:
    """The task's own variables, with ${NAME} and ${NAME:-default} taken from ours."""
    env = {}
    for table in (lookup(plan.config, name, "env") for name in ("environment", "verifier")):
        for name, value in table.items() if isinstance(table, dict) else ():
            found = _VARIABLE.fullmatch(str(value))
            env[name] = os.environ.get(found[1], found[2] or "") if found else str(value)
    return env
