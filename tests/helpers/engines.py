"""Docker, Podman and a registry that a test starts for itself, by the scripts of tests/rigs."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from repo import Repo
from support import PROJECT

RIGS = PROJECT / "tests/rigs"
TOOLS = PROJECT / ".venv/rigs/engines"
ENGINES = ["docker", "podman"]
IMAGE = "python:3.12-slim"
REGISTRY = "localhost:5000"
# Tells the variables that the rig has set, and keeps the rig alive until stdin closes.
HOLD = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


class Engine(Repo):
    """A test's repo, with each command run inside a rig: `ok`, `fails`, `run` and the others."""

    def __init__(self, repo, name, rig, env):
        vars(self).update(vars(repo), name=name, env=env, cold=True)
        spaces = f"/proc/{rig.pid}/ns"
        self._enter = ["nsenter", f"--net={spaces}/net", f"--mount={spaces}/mnt"]
        self._enter.append(f"--pid={spaces}/pid_for_children")

    def spawn(self, *command, env=(), cwd=None, **options):
        """The process is nsenter, which hands no signal on: signal its whole group."""
        inside = [*self._enter, "env", "--chdir", cwd or self.path, *command]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(inside, env=self.env | dict(env), **options)

    def images(self):
        """The names of the images in the store."""
        listed = self.run(self.name, "images", "--format", "{{.Repository}}:{{.Tag}}").out.split()
        return sorted(name.removeprefix("localhost/") for name in listed if "<none>" not in name)

    def empty_store(self):
        """As on a new machine: no build cache, and only the base image. The registry stays."""
        self.run(self.name, "system", "prune", "--all", "--force")
        self.run(RIGS / "import_base", self.name)


@pytest.fixture(scope="session")
def base_tar(tmp_path_factory):
    """The stand-in for the base image. The first of pytest's workers to need it makes it."""
    folder = tmp_path_factory.getbasetemp()
    tar = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "base.tar"
    with open(tar.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tar.exists():
            with open(part := tar.with_suffix(".part"), "wb") as file:
                subprocess.run([RIGS / "base_tar"], stdout=file, check=True)
            part.rename(tar)
    return tar


@pytest.fixture
def engine(repo, tmp_path, request):
    """`engine("docker")` or `engine("podman")` starts one, which lasts until the test ends.

    With `registry`, one listens on REGISTRY. With `ssh`, Docker is reached through ssh:// alone.
    Each call gives a new store and a new registry, and takes `repo.env` as it then is.
    """

    def start(name, registry=False, ssh=False):
        require(name, registry)
        store = Path(tempfile.mkdtemp(prefix=name, dir=tmp_path))
        started.callback(shutil.rmtree, store)
        env = repo.env | {
            "PATH": f"{Path(sys.executable).parent}:{repo.env['PATH']}",
            "HOME": str(tmp_path),
            "RIG_STORE": str(store),
            "BASE_TAR": str(request.getfixturevalue("base_tar")),
        }
        scripts = [f"in_{name}", *["with_registry"] * registry, *["over_ssh"] * ssh]
        command = [*(RIGS / script for script in scripts), sys.executable, "-I", "-c", HOLD]
        pipe = subprocess.PIPE
        rig = started.enter_context(subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe))
        told = rig.stdout.readline()
        assert told, f"{name} did not start: see the captured stderr"
        return Engine(repo, name, rig, json.loads(told))

    with ExitStack() as started:
        yield start


def require(name, registry):
    if os.geteuid() != 0:
        pytest.skip("the rigs need root")
    if name == "podman" and not shutil.which("podman"):
        pytest.skip("needs podman: see .ci/run")
    if (name == "docker" or registry) and not (TOOLS / "client/bin/docker-compose").exists():
        pytest.skip("needs engines: run `scripts/dev scripts/rigs`")
