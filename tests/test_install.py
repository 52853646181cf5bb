"""Installs of the package outside the checkout, which download its dependencies."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harbor_publisher import INSTALL_HINT
from support import MANIFEST, PROJECT, gym_task, rig, template, tree, write

pytestmark = pytest.mark.exhaustive
SHELL_TOOLS = ("cat", "cksum", "dirname", "grep", "mktemp", "rm")


def uv(*args):
    subprocess.run([Path(sys.executable).with_name("uv"), "--quiet", *args], check=True)


@pytest.fixture
def checkout(repo):
    folder = repo.path.parent / "checkout"
    for name in ("rules", "publisher"):
        shutil.copytree(PROJECT / name, folder / name, ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, folder)
    return folder


def install(repo, python, *requirement):
    venv = repo.path.parent / "venv"
    uv("venv", "--python", python, venv)
    uv("pip", "install", "--python", venv, *requirement)
    repo.python = str(venv / "bin/python")
    model = "import pydantic\nclass TaskData(pydantic.BaseModel):\n    answer: str = ''"
    repo.add({"a": gym_task(), "t": template(), "task_data.py": model})


@pytest.mark.parametrize("python", ["python-3.11", "python-newest"])
def test_a_wheel_without_harbor(repo, checkout, python):
    uv("build", checkout)
    [wheel] = checkout.glob("dist/*.whl")
    shipped = zipfile.ZipFile(wheel).namelist()
    assert {"doit_harbor/py.typed", "harbor_publisher/py.typed"} <= {*shipped}
    install(repo, rig(python), wheel)
    write(repo.path, {"harbor/notes.md": "A folder of this name is no package."})
    assert INSTALL_HINT in repo.ok().out
    assert repo.is_current()
    assert repo.built() == []


def test_a_git_url_with_harbor(repo, checkout):
    for args in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        repo.git("-C", checkout, *args)
    install(
        repo, os.path.realpath(sys.executable), f"doit-harbor[harbor] @ git+{checkout.as_uri()}"
    )
    assert "checked by Harbor" in repo.ok().out
    assert repo.is_current()


def test_the_lowest_versions_publish_the_same_bytes(repo, checkout):
    install(repo, rig("python-3.11"), checkout, "--resolution", "lowest-direct")
    pins = "[[tasks]]\nname = 'org/r1'\ndigest = 'x'\n[[files]]\npath = 'task_data.py'\n"
    repo.add({"t/task.toml": "task = { name = 'org/t' }", "dataset.toml": MANIFEST + pins})
    repo.add({"a/.gitignore": "*a*b\n"})
    repo.declare("sync_digests=True")
    asked = "from importlib.metadata import version; print(version('tomlkit'), version('pydantic'))"
    assert repo.run(repo.python, "-c", asked).out == "0.15.1 2.7.0\n"
    repo.ok()
    repo.python = sys.executable
    assert tree(repo.out) == repo.from_nothing()[1]


def test_the_development_script_needs_only_python_3_11(repo, checkout, tmp_path):
    shutil.copytree(PROJECT / "scripts", checkout / "scripts")
    pins = (PROJECT / "requirements-dev.txt").read_text().splitlines(keepends=True)
    write(checkout, {"requirements-dev.txt": "".join(p for p in pins if p.startswith("uv=="))})
    programs = {name: Path(shutil.which(name)) for name in SHELL_TOOLS}
    write(tmp_path / "bin", programs | {"python3": Path(rig("python-3.11")).resolve()})
    # uv is pointed at a Python that is here, in place of one that it would download.
    env = {"PATH": str(tmp_path / "bin"), "UV_PYTHON": os.path.realpath(sys.executable)}
    asked = "import doit_harbor, sys; print(sys.version_info >= (3, 12))"
    assert repo.run(checkout / "scripts/dev", "python", "-c", asked, env=env).out == "True\n"
