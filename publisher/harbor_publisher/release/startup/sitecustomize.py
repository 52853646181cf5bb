"""Keep the Python code of a git revision away from the work tree.

`doit diff against=<revision>` puts this folder on PYTHONPATH, so every Python that the revision's
dodo.py starts runs this file first. A module from the work tree, as after `pip install -e`, is
imported from the revision's copy instead. Any other use of the work tree is stopped and recorded,
because it would compare the work tree with itself. This catches mistakes; it is no sandbox.

A generator may run in another Python, so this file imports nothing of ours and suits Python 3.8.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import site
import sys
from importlib.machinery import ModuleSpec
from typing import Any
from urllib.parse import unquote, urlsplit

WORK_TREE, COPY, RECORD, OUR_FOLDERS = json.loads(os.environ["DOIT_HARBOR_REVISION"])

_FILE_EVENTS = {"open", "os.chdir", "os.remove", "os.rename", "shutil.rmtree"}
_LISTING_EVENTS = {"os.listdir", "os.scandir"}
_COMMAND_EVENTS = {"os.system", "subprocess.Popen"}
_PATH_IN_COMMAND = re.compile(rf"(?<![\w./-]){re.escape(WORK_TREE)}(?:/[^\s'\"]*)?(?![\w.-])")
_HERE = os.path.dirname(__file__)
_FIRST_PATH = list(sys.path)
_WORD = re.compile(r"[\w./-]+")
_SHELL = re.compile(r"#!.*\b(ba|da|z)?sh\b")
_CONTAINER_FOLDERS = {"environment", "solution", "tests"}
"""A task's scripts name paths in its container, such as /app, where a work tree may be too."""


def _inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


_INSTALLED = [sys.prefix, sys.base_prefix, *site.getsitepackages(), site.getusersitepackages()]
_ALLOWED = [
    folder
    for folder in map(os.path.realpath, _INSTALLED + OUR_FOLDERS)
    if not _inside(WORK_TREE, folder)
]
"""A virtual environment often lies in the work tree, and is no part of any revision."""


def _in_work_tree(path: str) -> bool:
    path = os.path.realpath(path)
    return _inside(path, WORK_TREE) and not any(_inside(path, folder) for folder in _ALLOWED)


def _in_copy(path: str) -> str:
    return os.path.join(COPY, os.path.relpath(os.path.realpath(path), WORK_TREE))


class _RevisionFinder:
    """An editable install may use an import hook, which no change to sys.path redirects."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                if spec.has_location and spec.origin and _in_work_tree(spec.origin):
                    return importlib.util.spec_from_file_location(name, _in_copy(spec.origin))
                return spec
        return None


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _COMMAND_EVENTS:
        folders = [os.getcwd(), *_texts(arguments[2:3])]
        command = " ".join(_texts(arguments[:3]))
        env = (arguments[3] if event == "subprocess.Popen" else None) or {}
        if _HERE not in env.get("PYTHONPATH", _HERE):
            command += f" PYTHONPATH={env['PYTHONPATH']}"
        paths = _paths_in_command(command, folders, set())
    elif event in _FILE_EVENTS:
        paths = _texts(arguments[: 2 if event == "os.rename" else 1])
    elif event in _LISTING_EVENTS:
        paths = [path for path in _texts(arguments) if path not in sys.path]
    else:
        return
    for path in filter(_in_work_tree, paths):
        # The revision's code may catch the error, so the record is what fails the diff.
        with open(RECORD, "wb") as record:
            record.write(os.fsencode(os.path.realpath(path)))
        raise PermissionError(f"a revision may not use the work tree: {path}")


def _paths_in_command(command: str, folders: list[str], seen: set[str]) -> list[str]:
    """Find the work tree in a command, and in the scripts that it names in one of `folders`.

    A shell has no audit hook, so the text of its scripts is all that can be checked.
    """
    command = re.sub(r"(?<![\w./-])~(?=/)", "$HOME", command)
    command = os.path.expandvars(command)
    paths = _PATH_IN_COMMAND.findall(command)
    if "PYTHONPATH=" in command and _HERE not in command:
        # That Python will not run this file, so it imports these from the work tree.
        paths += _editable_installs()
    words = _WORD.findall(command)
    if "make" in words:
        words.append("Makefile")
    for word in words:
        for folder in folders:
            # A word such as $(dirname "$0")/next.sh has lost its start.
            for name in (word, word.lstrip("/")):
                script = os.path.realpath(os.path.join(folder, name))
                if script not in seen:
                    seen.add(script)
                    if text := _script_text(script):
                        beside = [*folders, os.path.dirname(script)]
                        paths += _paths_in_command(text, beside, seen)
    return paths


def _editable_installs() -> list[str]:
    """Return the folders of the work tree from which this Python has packages installed."""
    from importlib.metadata import distributions

    folders = list(_FIRST_PATH)
    for package in distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable") and package.metadata["Name"] != "doit-harbor":
            folders.append(unquote(urlsplit(origin["url"]).path))
    return [folder for folder in folders if _redirected(folder) != folder]


def _script_text(path: str) -> str:
    """Return a shell script or a Makefile of the revision, without its lines of comment."""
    if not (_inside(path, os.path.realpath(COPY)) and os.path.isfile(path)):
        return ""
    if _CONTAINER_FOLDERS.intersection(os.path.relpath(path, os.path.realpath(COPY)).split("/")):
        return ""
    with open(path, errors="replace") as file:
        first_line = file.readline(200)
        if not (path.endswith((".sh", "/Makefile")) or _SHELL.match(first_line)):
            return ""
        lines = [first_line, *file]
    return "".join(line for line in lines if not line.lstrip().startswith("#"))


def _texts(values: Any) -> list[str]:
    if isinstance(values, (list, tuple)):
        return [text for value in values for text in _texts(value)]
    return [os.fsdecode(values)] if isinstance(values, (str, bytes, os.PathLike)) else []


def _redirected(entry: str) -> str:
    """Return what takes the place of an entry of sys.path. The installed rules stay in use."""
    has_rules = os.path.realpath(entry) in map(os.path.dirname, OUR_FOLDERS)
    return _in_copy(entry) if _in_work_tree(entry) and not has_rules else entry


sys.path[:] = map(_redirected, sys.path)
sys.meta_path.insert(0, _RevisionFinder())
sys.addaudithook(_audit)
