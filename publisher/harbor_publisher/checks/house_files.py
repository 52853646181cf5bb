"""A house rule's command shows some of the files that its result depends on.

These are the files and the folders that the command names, and all in the folder of each script
among them, because a script imports what lies beside it.
"""

import os
import re
from itertools import pairwise

from ..base.listing import identity, walk
from ..base.names import inside
from ..base.problems import os_errors
from ..base.reading import MAX_SCRIPT
from ..model.entries import file_digest
from ..model.layout import MARKER, is_leftover
from ..options import Options

_DATA_SUFFIXES = (
    ".cfg",
    ".csv",
    ".ini",
    ".json",
    ".jsonl",
    ".md",
    ".toml",
    ".txt",
    ".yaml",
    ".yml",
)
_OUTPUT = re.compile(r">+\s*[^\s;&|]+")
_BETWEEN_NAMES = re.compile(r"""[\s=:;&|<>()'"]+""")
_SIGNS_OF_OTHER_USE = ("task.toml", MARKER, "pyvenv.cfg", "CACHEDIR.TAG")
"""A folder with one of these is a task, an output, a virtual environment or a cache."""


def files_of(words: list[str], options: Options) -> list[tuple[str, bool]]:
    """Return a digest of each file, and whether it is executable."""
    paths = _named_paths(words, options.base)
    named = list(filter(os.path.isfile, paths))
    found = [(file_digest(path), os.access(path, os.X_OK)) for path in named]
    scripts = (os.path.realpath(path) for path in named if _is_script(path, options.base))
    folders = [os.path.dirname(script) for script in scripts]
    folders += [os.path.realpath(path) for path in paths if _is_own_folder(path, options)]
    for folder in dict.fromkeys(folders):
        for name, status in _files_in(folder, options).items():
            path = f"{folder}/{name}"
            # A large file is no module, and hashing it would slow every run down.
            digest = identity(status) if status.st_size > MAX_SCRIPT else file_digest(path)
            found.append((f"{name} {digest}", os.access(path, os.X_OK)))
    return found


def _named_paths(words: list[str], base: str) -> list[str]:
    """Return each path that the command may name, whether or not it exists."""
    # One word can be a whole command, as after `sh -c`. What that writes to is no input.
    commands = (_OUTPUT.sub("", word) for word in words)
    inner_words = [part for command in commands for part in _BETWEEN_NAMES.split(command)]
    names = [part for word in words for part in word.split("=")] + inner_words
    for flag, module in pairwise(inner_words):
        if flag == "-m":
            path = module.replace(".", "/")
            names += [f"{path}.py", f"{path}/__main__.py"]
    return [os.path.join(base, name) for name in dict.fromkeys(names) if name]


def _is_own_folder(path: str, options: Options) -> bool:
    """Tell whether this is a folder of the repo's that may hold code, as in `pytest ci`."""
    is_inside = inside(os.path.realpath(path), os.path.realpath(options.base))
    return is_inside and os.path.isdir(path) and not _has_other_use(path)


def _has_other_use(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{sign}") for sign in _SIGNS_OF_OTHER_USE)


def _is_script(path: str, base: str) -> bool:
    """Tell a script from a file of data, and from an installed program such as /usr/bin/python3."""
    folder = os.path.dirname(path)
    in_venv = os.path.exists(f"{folder}/../pyvenv.cfg")
    is_installed = os.path.basename(folder) == "bin" and not inside(folder, base)
    return not (in_venv or is_installed or path.endswith(_DATA_SUFFIXES))


def _files_in(folder: str, options: Options) -> dict[str, os.stat_result]:
    """List a script's folder. Below the repo's top lies everything else, so that is not entered."""
    is_top = inside(os.path.realpath(options.base), folder)
    locks = {options.lock, *options.other_locks, options.images and options.images.lock}

    def wanted(name: str, entry: os.DirEntry[str]) -> bool:
        if is_leftover(entry.name) or entry.name.startswith(".doit.db") or entry.path in locks:
            return False
        if not entry.is_dir(follow_symlinks=False):
            return True
        if is_top or entry.name in (".git", "node_modules") or entry.name.endswith(".publish"):
            return False
        return not _has_other_use(entry.path)

    with os_errors("unreadable", folder):
        listing = walk(folder, wanted)
    return {name: status for name, status in listing.items() if os.path.isfile(f"{folder}/{name}")}
