"""The imports of a revision's code, which come from its checkout and not from the work tree.

Every Python that the revision's dodo.py starts runs this file first, so that `pip install -e` does
not lead back to the work tree. A generator may run in another Python, so this file suits 3.8.
"""

from __future__ import annotations

import importlib.util
import json
import os
import site
import sys
from importlib.machinery import ModuleSpec
from typing import Any

WORK_TREE, CHECKOUT, OURS, LAUNCHERS = json.loads(os.environ["DOIT_HARBOR_REVISION"])
_INSTALLED = [sys.prefix, sys.base_prefix, *site.getsitepackages(), site.getusersitepackages()]


def _inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


_KEPT = [kept for kept in map(os.path.realpath, _INSTALLED + OURS) if not _inside(WORK_TREE, kept)]


def _moved(path: str) -> str:
    real = os.path.realpath(path)
    if not _inside(real, WORK_TREE) or any(_inside(real, kept) for kept in _KEPT):
        return path
    return os.path.join(CHECKOUT, os.path.relpath(real, WORK_TREE))


class _Finder:
    """An import hook, since an editable install may use one that ignores sys.path."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                if spec.has_location and spec.origin and _moved(spec.origin) != spec.origin:
                    return importlib.util.spec_from_file_location(name, _moved(spec.origin))
                return spec
        return None


_HOLD_OURS = [os.path.dirname(folder) for folder in OURS]
sys.path[:] = [one if os.path.realpath(one) in _HOLD_OURS else _moved(one) for one in sys.path]
sys.meta_path.insert(0, _Finder())
sys.pycache_prefix = None  # Only a Python that has missed this file is to leave bytecode there.
sys.executable = LAUNCHERS.get(sys.executable, sys.executable)
