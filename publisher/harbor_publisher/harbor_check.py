"""Harbor's own loader, run on what is about to be published."""

import importlib.util
import locale
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from .plan import file_digest
from .problems import first_line, refused
from .task_data import field_errors, one_line
from .toml_edit import KeyPath

INSTALL_HINT = "install it with `pip install harbor` (Python 3.12 or newer)"


class Complaint(NamedTuple):
    message: str
    key: KeyPath
    """The first TOML key that it is about, if any."""


class Harbor:
    """The installed Harbor. Making one imports it, which takes longer than a whole no-op build."""

    def __init__(self) -> None:
        os.environ.setdefault("HARBOR_TELEMETRY", "off")
        with warnings.catch_warnings(action="ignore"):
            import harbor
            from harbor.models.dataset.manifest import DatasetManifest
            from harbor.models.task.task import Task

        self.version = str(getattr(harbor, "__version__", None) or _version() or "unknown")
        self._task, self._manifest = Task, DatasetManifest

    def check_task(self, folder: str) -> Complaint | None:
        found = _complaint(lambda: self._task(Path(folder)))
        if found is None:
            return None
        # The path is a staged one, which means nothing to the author and differs for each task.
        message = found.message.replace(f"{folder}/", "").replace(f" {folder}", "")
        return found._replace(message=message)

    def check_manifest(self, text: str) -> Complaint | None:
        return _complaint(lambda: self._manifest.from_toml(text))

    def digest(self, folder: str) -> str | None:
        """The hub's digest of a task, or None if Harbor cannot package it."""
        with suppress(Exception), _as_utf8():
            from harbor.publisher.packager import Packager

            return str(Packager.compute_content_hash(Path(folder))[0])
        return None


def load_harbor() -> Harbor | None:
    """Harbor, or None if it is not installed. One that is there but does not work is refused."""
    path = location()
    if path is None:
        return None
    try:
        return Harbor()
    except (Exception, SystemExit) as error:
        message = f"`import harbor` found {path}, and failed: {type(error).__name__}: "
        raise refused("harbor-broken", path, message + first_line(error)) from None


def location() -> str | None:
    """What `import harbor` would load, found without importing it."""
    try:
        spec = importlib.util.find_spec("harbor")
    except ModuleNotFoundError:
        return None
    if spec is None:
        return None
    if spec.origin:
        return os.path.abspath(spec.origin)
    # A folder without __init__.py is no package, unless it hides an editable install.
    return (
        os.path.abspath(next(iter(spec.submodule_search_locations or "."))) if _version() else None
    )


def identity() -> tuple[str | None, str]:
    """Without importing Harbor: its version, and a text that changes if it is replaced."""
    path = location()
    return (None, "") if path is None else (_version() or "unknown", file_digest(path))


def _version() -> str | None:
    try:
        return metadata.version("harbor")
    except metadata.PackageNotFoundError:
        return None


def _complaint(load: Callable[[], Any]) -> Complaint | None:
    from pydantic import ValidationError

    try:
        with _as_utf8(), warnings.catch_warnings(action="ignore"):
            load()
    except ValidationError as error:
        return Complaint(one_line(field_errors(error.errors())), error.errors()[0]["loc"])
    except Exception as error:
        return Complaint(first_line(error), ())
    return None


@contextmanager
def _as_utf8() -> Iterator[None]:
    """Harbor reads text in the locale's encoding, and its verdict must not depend on that."""
    if locale.getpreferredencoding(False).lower() == "utf-8":
        yield
        return
    before = locale.setlocale(locale.LC_CTYPE)
    for name in ("C.UTF-8", "en_US.UTF-8"):
        with suppress(locale.Error):
            locale.setlocale(locale.LC_CTYPE, name)
            break
    try:
        yield
    finally:
        locale.setlocale(locale.LC_CTYPE, before)
