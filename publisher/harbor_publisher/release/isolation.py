"""Running a revision's code without the work tree, which it would compare with itself.

This catches mistakes. It is no sandbox.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..base.git import environment_without_git, git
from ..base.names import inside
from ..base.problems import Refused, refused
from ..base.processes import run_tied
from .revision import Checkout

_STARTUP = Path(__file__).resolve().parent / "startup"
_LAUNCHER = """#!/bin/sh
export DOIT_HARBOR_REVISION={settings} PYTHONPATH={startup}"${{PYTHONPATH:+:$PYTHONPATH}}"
exec {programs}/"${{0##*/}}" "$@"
"""
_CODE = ("*.py", "*.sh", "*.bash", "*.js", "*.mjs", "*.ts", "*Makefile", "*.mk")
_IN_CONTAINERS = ("environment", "solution", "tests", "wrong")
"""Folders whose scripts name paths in a container, such as /app, where a work tree may be too."""


def run_in(
    checkout: Checkout, command: Sequence[str], cwd: str, more: Mapping[str, str], rules: str
) -> tuple[int, str]:
    """Run a command of the checkout, and return its status and output.

    `rules` is the folder of the installed rules, which stay in use even if the work tree has them.
    """
    env = {name: moved(checkout, value) for name, value in environment_without_git().items()}
    programs, launchers = os.path.dirname(sys.executable), f"{checkout.scratch}/.bin"
    ours = [os.path.realpath(path) for path in (rules, _STARTUP.parents[1], checkout.scratch)]
    python = {sys.executable: f"{launchers}/{os.path.basename(sys.executable)}"}
    settings = json.dumps([checkout.work_tree, checkout.top, ours, python])
    if not os.path.isdir(launchers):
        _write_launchers(launchers, programs, settings)
    path = []
    for folder in os.get_exec_path():
        if os.path.realpath(folder) == os.path.realpath(programs):
            path.append(launchers)
        # git does not track a folder such as node_modules/.bin, so the checkout has none.
        path.append(there if os.path.isdir(there := moved(checkout, folder)) else folder)
    search = filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])
    env |= {"PATH": os.pathsep.join(path), "PYTHONPATH": os.pathsep.join(search), "PWD": cwd}
    # A Python that still misses sitecustomize.py leaves bytecode here for all that it imports.
    cache = f"{checkout.scratch}/.bytecode"
    env |= {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    result = run_tied(command, cwd=cwd, env={**env, **more, "DOIT_HARBOR_REVISION": settings})
    for folder in (folder.removeprefix(cache) for folder, _, files in os.walk(cache) if files):
        is_installed = "/python3." in folder.removeprefix(checkout.work_tree)
        is_installed |= any(inside(folder, one) for one in ours)
        if _is_ours(checkout, folder) and not is_installed:
            message = f"commit {checkout.commit:.12} imports this package from the work tree"
            help = "have its commands add to $PYTHONPATH, and not replace it"
            raise refused("bad-revision", folder, message, help=help)
    return result


def moved(checkout: Checkout, value: str) -> str:
    """Point each path of the work tree in a variable's value at the checkout."""
    paths = value.split(os.pathsep)
    return os.pathsep.join(checkout.path_of(p) if _is_ours(checkout, p) else p for p in paths)


def require_no_absolute_path(checkout: Checkout, dodo: str, generates: bool) -> None:
    """Refuse a dodo.py that names the work tree, and any script that does if it `generates`."""
    names = [checkout.work_tree]
    if inside(checkout.work_tree, home := os.path.realpath(Path.home())):
        names += [start + checkout.work_tree[len(home) :] for start in ("~", "$HOME", "${HOME}")]
    pattern = re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, names))})(?![\w.-])")
    scripts = [*_CODE, *(f":(exclude,glob)**/{name}/**" for name in _IN_CONTAINERS)]
    options = ["-znIF", "--no-color", "--no-column", "--full-name", *(f"-e{n}" for n in names)]
    for files in [[f":(literal){dodo}"], scripts][: 1 + generates]:
        found = git(checkout.top, "grep", *options, "--", *files, ok=(0, 1))
        for file, line, text in re.findall("([^\0]+)\0([0-9]+)\0(.*)\n", found):
            if pattern.search(text) and not text.lstrip().startswith(("#", "//")):
                raise _uses_work_tree(checkout, f"{checkout.work_tree}/{file}", int(line))


def require_own_folders(checkout: Checkout, folders: Sequence[str]) -> None:
    """Refuse a revision whose source or layers turned out to be those of the work tree."""
    for folder in folders:
        if _is_ours(checkout, folder):
            raise _uses_work_tree(checkout, folder)


def _is_ours(checkout: Checkout, path: str) -> bool:
    """Tell whether a path is in the work tree. A virtual environment there is in no revision."""
    if not os.path.isabs(path) or not inside(real := os.path.realpath(path), checkout.work_tree):
        return False
    kept = map(os.path.realpath, [sys.prefix, checkout.scratch])
    return not any(inside(real, one) and not inside(checkout.work_tree, one) for one in kept)


def _write_launchers(folder: str, programs: str, settings: str) -> None:
    """Give each program of this Python a script that restores $PYTHONPATH if a command set it."""
    values = {"settings": settings, "startup": str(_STARTUP), "programs": programs}
    script = Path(f"{folder}.sh")
    script.write_bytes(os.fsencode(_LAUNCHER.format(**{k: shlex.quote(values[k]) for k in values})))
    script.chmod(0o700)
    os.mkdir(folder)
    for name in os.listdir(programs):
        if os.access(f"{programs}/{name}", os.X_OK):
            os.symlink(script, f"{folder}/{name}")


def _uses_work_tree(checkout: Checkout, path: str, line: int = 1) -> Refused:
    message = (
        f"commit {checkout.commit:.12} names the work tree by an absolute path,"
        " so the work tree would be compared with itself"
    )
    help = "use paths relative to dodo.py; until that is merged, compare in a clone elsewhere"
    return refused("bad-revision", path, message, line, help)
