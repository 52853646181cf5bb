"""A `Repo` is a folder with a dataset and a dodo.py, in which real doit processes run."""

import copy
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harbor_publisher import publish_harbor
from support import codes, tree, write
from zygote import AS_USER, DOIT, NO_WORKERS, fork

IMPORTS = "from doit_harbor import *\n"
COUNT = r"^.+: \w+ing( \w+)?: [\d,]+ of [\d,]+( \([\d,]+ failed\))?\n"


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
    """Return the variables that a user would have. With them, Python writes bytecode."""
    unset = ("PYTHON", "GITHUB_", "NO_COLOR", "MAKE", "GIT_", "DOCKER_", "CONTAINER_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    return env | {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"} | more


def no_engine(folder):
    """Return variables that point Docker and Podman at a missing socket in `folder`."""
    return dict.fromkeys(["DOCKER_HOST", "CONTAINER_HOST"], f"unix://{folder}/none.sock")


def wait_for(condition):
    """Wait until `condition()` is true. The time limit only ends a test that would hang."""
    limit = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < limit, "waited in vain"
        time.sleep(0.02)


def finish(process, seconds=1200):
    """Wait for a process's result. The limit is long, since trials in containers take minutes."""
    try:
        out, err = process.communicate(timeout=seconds)
    finally:
        process.kill()
    return result_of(process.returncode, out, err)


def result_of(status, out, err):
    out, err = (text.decode(errors="replace") for text in (out or b"", err or b""))
    # A verifier's traceback is shown behind a bar, or in a JSON string.
    assert not re.search("^Traceback", out + err, re.MULTILINE), out + err
    return Result(status, out, without_counts(err))


def without_counts(err):
    """Remove the progress lines, which a run prints only if it has taken 30 s."""
    return re.sub(COUNT, "", err, flags=re.MULTILINE)


def next_line(process):
    """Return the next line that a running process prints on stderr."""
    return next(filter(None, (without_counts(line.decode()) for line in process.stderr)), "")


class Repo:
    """A repo that publishes src/ to out/, until a test declares something else.

    A forked run has workers only if it is given `-n` or `workers` is set. Other runs always do.
    """

    def __init__(self, path, workers=True):
        self.path, self.src, self.out = path, path / "src", path / "out"
        self.python = sys.executable
        self.cold, self.workers = False, workers
        self.env = environment(XDG_CACHE_HOME=str(path.parent / "cache"), REPO=str(path))
        self.env |= no_engine(path.parent)
        self.declare()

    def declare(self, settings="", more=""):
        self.dodo(f'task_publish = harbor_rules(Dataset("src", "out", {settings}))\n{more}')

    def dodo(self, text):
        # doit would take the bytecode of an earlier dodo.py of this size and second.
        for cached in self.path.glob("__pycache__/dodo.*"):
            cached.unlink()
        write(self.path, {"dodo.py": IMPORTS + text})
        self.has_trials = "Trials(" in text

    def add(self, files):
        write(self.src, files)

    def spawn(self, *command, env=(), **options):
        options = {"cwd": self.path, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen([*AS_USER, *command], env=self.env | dict(env), **options)

    def start(self, *args, **options):
        return self.spawn(self.python, "-P", "-m", "doit", *args, **options)

    def doit(self, *args, before="", **options):
        """Run doit in a fork of the zygote, unless the run needs a new Python."""
        forkable = options.keys() <= {"cwd", "env", "umask"} and self.python == sys.executable
        if forkable and not self.cold:
            setup = "" if self.workers else NO_WORKERS
            return self.fork(f"{setup}\n{before}\n{DOIT}", *args, **options)
        return finish(self.start(*args, **options))

    def fork(self, code, *args, cwd=None, env=(), **options):
        cwd, env = cwd or self.path, self.env | dict(env)
        return result_of(*fork(code, args, cwd, env, trials=self.has_trials, **options))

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

    def clone(self, *more, umask=0o022, state=True):
        """Clone dodo.py, src/ and `more` with git, and restore doit's state there, as CI does."""
        self.git("init")
        self.git("add", "dodo.py", "src", *more)
        self.git("commit", "--allow-empty", "-m", "All")
        path = Path(tempfile.mkdtemp(dir=self.path.parent))
        self.run("git", "clone", ".", path, umask=umask)
        if state:
            shutil.copy(self.path / ".doit.db.harbor", path)
        clone = copy.copy(self)
        clone.path, clone.src, clone.out = path, path / "src", path / "out"
        return clone

    def clean_tree(self):
        """Return the output of `publish_harbor`, which uses none of dodo.py's settings."""
        with tempfile.TemporaryDirectory() as folder:
            assert publish_harbor(self.src, Path(folder, "out")).ok
            return tree(Path(folder, "out"))

    def from_nothing(self, **options):
        """Publish this dodo.py with no state and no output. Return the result and the output."""
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            args = "--db-file", f"{folder}/db", "-n", "0", f"output={folder}/out", "format=json"
            return self.doit(*args, **options), tree(f"{folder}/out")

    def is_current(self):
        return tree(self.out) == self.clean_tree()

    def processes(self):
        """List the ids of the live processes that this repo started, and of their descendants."""
        mark, found = b"\0REPO=" + os.fsencode(self.path) + b"\0", []
        for file in Path("/proc").glob("[0-9]*/environ"):
            try:
                found += [int(file.parent.name)] * (mark in b"\0" + file.read_bytes())
            except OSError:
                continue
        return found


def in_workers(code):
    """Return lines for dodo.py that run `code` before each task is written. It can read `id`."""
    return f"""
import os, pathlib, time
import harbor_publisher.pipeline.task as module
def write_folder(entries, folder, write=module.write_folder):
    exec({code!r}, globals(), {{"id": os.path.basename(folder)}})
    return write(entries, folder)
module.write_folder = write_folder
"""


def before_commit(code):
    """Return lines for dodo.py that run `code` after all checks, before the output changes."""
    return f"""
from harbor_publisher.pipeline import Commit
def move(self, *args, move=Commit.move):
    exec({code!r})
    return move(self, *args)
Commit.move = move
"""
