"""Each image is built from a temporary folder, which this module writes and removes."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from shutil import rmtree
from typing import NamedTuple

from ..base.problems import os_errors, refused
from ..model.entries import FILE, Entry, content_of
from ..model.images import Recipe
from ..model.write import write_folder
from .references import base_named, references, with_images


class Build(NamedTuple):
    """All that an engine needs to build one image."""

    recipe: Recipe
    pins: Mapping[str, str]
    """The pushed image that replaces each base's name."""
    origin: str
    """The author's Dockerfile, at which errors are reported."""


class BuildFolder(NamedTuple):
    path: str
    """It holds the Dockerfile and the context."""
    context: str


class BuildFolders:
    """Threads build side by side, and the main thread cleans up after them if it is interrupted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_use: set[str] = set()
        self._is_closed = False

    @contextmanager
    def write(self, build: Build) -> Iterator[BuildFolder]:
        """Write just the files that the image's key covers, for as long as the block lasts."""
        top = ""
        try:
            with self._lock, os_errors("write-failed", tempfile.gettempdir()):
                if self._is_closed:
                    raise KeyboardInterrupt
                top = tempfile.mkdtemp(prefix="doit-harbor-")
                self._in_use.add(top)
                folder = _write(build, top)
            yield folder
        finally:
            with self._lock:
                self._remove({top} & self._in_use)

    def close(self) -> None:
        """Remove the folders of builds that are still running, and let no other begin."""
        with self._lock:
            self._is_closed = True
            self._remove(set(self._in_use))

    def _remove(self, folders: set[str]) -> None:
        for folder in folders:
            rmtree(folder, ignore_errors=True)
        self._in_use -= folders


def _write(build: Build, top: str) -> BuildFolder:
    files = build.recipe.files | {"Dockerfile": Entry(FILE, "", _pinned_dockerfile(build))}
    unhashed = {path: entry._replace(sha256="") for path, entry in files.items()}
    folder = f"{top}/image"
    written = write_folder(unhashed, folder)
    for path, known in content_of(files).items():
        if written[path] != known:
            message = "the file changed during the build"
            raise refused("changed-while-read", files[path].origin, message)
    # BuildKit reuses files of the same size and mtime from any earlier context of the same name.
    context = f"{folder}/context-{os.urandom(8).hex()}"
    os.rename(f"{folder}/context", context)
    return BuildFolder(folder, context)


def _pinned_dockerfile(build: Build) -> bytes:
    dockerfile = with_images(build.recipe.dockerfile, build.pins)
    for image, _, instruction in references(dockerfile):
        if base := base_named(image, build.pins):
            message = f"the name of the base {base} is split up, so its digest cannot replace it"
            raise refused("unresolved-image", build.origin, message, instruction.line)
    return dockerfile
