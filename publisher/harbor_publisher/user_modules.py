"""Run a dataset's own Python apart from everyone else's, and record the files that it reads."""

import ast
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from .plan import file_digest

_OURS = ("__main__", "__mp_main__", "harbor_publisher", "doit_harbor")
_active = threading.local()


class UserModules:
    """The modules that code in `folder` imports from outside the Python installation."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.inputs: dict[str, str] = {}
        """The `file_digest` of each path that the code read or looked for, taken before it did."""
        self._modules: dict[str, ModuleType] = {}
        self._names = {name for name, module in sys.modules.copy().items() if _is_users(module)}
        self._names -= {name for name in self._names if name.partition(".")[0] in _OURS}
        # The folder's own modules win over an installed one that happens to be loaded already.
        tops = {name.partition(".")[0] for name in sys.modules} - {*sys.stdlib_module_names, *_OURS}
        shadows = {top for top in tops if any(map(os.path.isfile, _files(folder, top)))}
        self._names |= {name for name in sys.modules if name.partition(".")[0] in shadows}

    @contextmanager
    def active(self) -> Iterator[None]:
        _watch_opens()
        hidden = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(self._modules)
        saved = sys.path[:], sys.dont_write_bytecode
        sys.path.insert(0, self.folder)
        sys.meta_path.insert(0, self)
        sys.dont_write_bytecode = True
        _active.modules = self
        try:
            yield
        finally:
            _active.modules = None
            sys.meta_path.remove(self)
            sys.path[:], sys.dont_write_bytecode = saved
            self._modules = {n: sys.modules.pop(n) for n in self._names if n in sys.modules}
            sys.modules.update(hidden)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """The import hook: note where the module could be, and load a user's one from source."""
        if name in sys.builtin_module_names:
            return None
        folders = [self.folder] if path is None else [f for f in path if _is_users_path(f)]
        for folder in folders:
            sys.path_importer_cache.pop(folder, None)  # Its listing may be out of date.
            self.note_module(folder, name)
        finders = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec and any(map(_is_users_path, _locations(spec))):
            self._names.add(name)
            if isinstance(spec.loader, SourceFileLoader):
                spec.loader = _SourceOnlyLoader(name, spec.loader.path, self)
            elif spec.has_location and spec.origin:
                self.note(spec.origin)
        return spec

    def note_module(self, folder: str, name: str) -> None:
        if name not in sys.stdlib_module_names:
            for file in _files(folder, name.rpartition(".")[2]):
                self.note(file)

    def note(self, path: str) -> None:
        if path not in self.inputs:
            self.inputs[path] = ""  # Hashing opens the file, which comes back here.
            self.inputs[path] = file_digest(path)


class _SourceOnlyLoader(SourceFileLoader):
    """Ignores __pycache__, which misses an edit that keeps the size and the mtime."""

    def __init__(self, name: str, path: str, modules: UserModules) -> None:
        super().__init__(name, path)
        self._modules = modules

    def get_code(self, fullname: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        # Importing what is loaded already asks no finder, yet a new file could shadow it.
        for node in ast.walk(tree):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module]
            for name in names:
                self._modules.note_module(self._modules.folder, name.partition(".")[0])
        return self.source_to_code(tree, self.path)


@cache
def _watch_opens() -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and (modules := getattr(_active, "modules", None)):
            path, _, flags = args
            if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
                path = os.path.abspath(os.fsdecode(path))
                if _is_users_path(path):
                    modules.note(path)

    sys.addaudithook(hook)


def _files(folder: str, name: str) -> tuple[str, str]:
    return f"{folder}/{name}.py", f"{folder}/{name}/__init__.py"


def _locations(spec: ModuleSpec) -> list[str]:
    if spec.has_location and spec.origin:
        return [spec.origin]
    return list(spec.submodule_search_locations or ())


def _is_users(module: ModuleType) -> bool:
    # Through __dict__, because a lazy module runs code for any other access.
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and _is_users_path(file)


def _is_users_path(path: str) -> bool:
    return not f"{path}/".startswith(_installation()) and "/site-packages/" not in path


@cache
def _installation() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [
        paths["stdlib"],
        paths["platstdlib"],
        *site.getsitepackages(),
        "/proc",
        "/sys",
        "/dev",
    ]
    return tuple(f"{folder}/" for folder in folders)
