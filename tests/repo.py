"""A dataset repo in which real doit processes run."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harbor_publisher import publish_harbor
from support import codes, tree, write

IMPORTS = "from doit_harbor import DOIT_CONFIG, Dataset, Trials, harbor_rules\n"
# Root ignores permission bits, which users' processes do not.
AS_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def codes(self):
        return codes(self.err)

    @property
    def dataset(self):
        [dataset] = json.loads(self.out)["datasets"]
        return dataset


def environment(**more):
    """As a user has it: in particular, Python writes bytecode."""
    unset = ("PYTHON", "GITHUB_", "NO_COLOR", "MAKE", "GIT_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    return env | {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"} | more


def wait_for(condition):
    """The limit only ends a test that would hang."""
    limit = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < limit, "waited in vain"
        time.sleep(0.02)


def finish(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    out, err = (text.decode(errors="replace") for text in (out or b"", err or b""))
    assert "Traceback" not in out + err, out + err
    return Result(process.returncode, out, err)


class Repo:
    """Publishes src/ to out/, unless it is told otherwise."""

    def __init__(self, path):
        self.path, self.src, self.out = path, path / "src", path / "out"
        self.python = sys.executable
        self.env = environment(XDG_CACHE_HOME=str(path.parent / "cache"), REPO=str(path))
        self.declare()

    def declare(self, settings="", more=""):
        self.dodo(f'task_publish = harbor_rules(Dataset("src", "out", {settings}))\n{more}')

    def dodo(self, text):
        # doit would take the bytecode of an earlier dodo.py of this size and second.
        for cached in self.path.glob("__pycache__/dodo.*"):
            cached.unlink()
        write(self.path, {"dodo.py": IMPORTS + text})

    def add(self, files):
        write(self.src, files)

    def spawn(self, *command, env=(), **options):
        options = {"cwd": self.path, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen([*AS_USER, *command], env=self.env | dict(env), **options)

    def start(self, *args, **options):
        return self.spawn(self.python, "-P", "-m", "doit", *args, **options)

    def doit(self, *args, **options):
        return finish(self.start(*args, **options))

    def ok(self, *args, **options):
        result = self.doit(*args, **options)
        assert result.status == 0, result
        return result

    def fails(self, *args, **options):
        """Run a command that must fail and leave the output as it was."""
        before = tree(self.out)
        result = self.doit(*args, **options)
        assert result.status > 0, result
        assert tree(self.out) == before
        return result

    def built(self, *args, **options):
        return self.ok(*(args or ["publish"]), "format=json", **options).dataset["built"]

    def run(self, *command, **options):
        result = finish(self.spawn(*command, **options))
        assert result.status == 0, result
        return result

    def git(self, *args):
        return self.run("git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args).out

    def clean_tree(self):
        """What a publish from nothing gives."""
        with tempfile.TemporaryDirectory() as folder:
            assert publish_harbor(self.src, Path(folder, "out")).ok
            return tree(Path(folder, "out"))

    def is_current(self):
        return tree(self.out) == self.clean_tree()

    def processes(self):
        """The ids of live processes that were started in this repo, at any remove."""
        mark, found = b"\0REPO=" + os.fsencode(self.path) + b"\0", []
        for file in Path("/proc").glob("[0-9]*/environ"):
            try:
                found += [int(file.parent.name)] * (mark in b"\0" + file.read_bytes())
            except OSError:
                continue
        return found
