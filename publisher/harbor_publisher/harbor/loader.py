"""Harbor's loader, run on what is about to be published."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from ..base.codes import ERRORS
from ..base.problems import Refused, field_errors, first_line, one_line, refused
from ..base.reading import MAX_RENDERED, decode
from ..base.toml_lines import KeyPath
from ..model.entries import Entries, file_digest, is_file
from ..model.layout import is_trajectory, without_step
from ..model.plan import Plan
from ..model.schema import step_prefixes
from ..model.summary import Finding

INSTALL_HINT = "install it with `pip install harbor` (Python 3.12 or newer)"


class Complaint(NamedTuple):
    message: str
    key: KeyPath
    """The first TOML key that Harbor names, if any."""
    kind: str
    """The name of the exception's class, or pydantic's type of error."""


class Harbor:
    """Making one of these imports Harbor, which takes longer than a whole no-op build."""

    def __init__(self) -> None:
        os.environ.setdefault("HARBOR_TELEMETRY", "off")
        with warnings.catch_warnings(action="ignore"):
            import harbor

            if getattr(harbor, "__spec__", None) is None:
                raise ImportError("sys.modules holds a harbor with no __spec__")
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

    def require_loads(self, plan: Plan, folder: str) -> None:
        """Refuse the task, at its place in the source, unless `folder`, which holds it, loads."""
        if (complaint := self.check_task(folder)) is None:
            return
        if complaint.kind == "UnicodeDecodeError":
            _name_undecodable(plan.entries)
        if not complaint.key:
            raise refused("harbor-refused", "", complaint.message, help=_missing_file_help(plan))
        file, line = plan.where(*complaint.key)
        raise refused("harbor-refused", file, complaint.message, line)

    def trajectory_findings(self, plan: Plan, folder: str) -> list[Finding]:
        """Check each trajectory.json. The loader skips them, but a real agent reads them."""
        findings = []
        for path in filter(is_trajectory, plan.authored):
            from harbor.models.trajectories import Trajectory

            data = Path(folder, path).read_bytes()
            complaint = _complaint(partial(Trajectory.model_validate_json, data))
            if complaint and complaint.kind != "json_invalid":  # Our own check says that.
                message = f"Harbor refuses the trajectory, so real agents fail: {complaint.message}"
                findings.append(Finding("bad-trajectory", path, 1, message))
        return findings

    def check_manifest(self, text: str) -> Complaint | None:
        return _complaint(lambda: self._manifest.from_toml(text))


def load_harbor() -> Harbor | None:
    """Import Harbor, or return None if it is not installed. A broken install is an error."""
    path = location()
    if path is None:
        return None
    try:
        return Harbor()
    except (Exception, SystemExit) as error:
        message = f"`import harbor` found {path}, and failed: {type(error).__name__}: "
        raise refused("harbor-broken", path, message + first_line(error)) from None


def location() -> str | None:
    """Find what `import harbor` would load, without importing it."""
    try:
        spec = importlib.util.find_spec("harbor")
    except ModuleNotFoundError:
        return None
    except ValueError:  # Something that no import made is in sys.modules.
        return os.path.abspath(getattr(sys.modules["harbor"], "__file__", None) or "harbor")
    if spec is None:
        return None
    if spec.origin:
        return os.path.abspath(spec.origin)
    # A folder without __init__.py is no package, unless it hides an editable install.
    return (
        os.path.abspath(next(iter(spec.submodule_search_locations or "."))) if _version() else None
    )


class Installed(NamedTuple):
    """What is known of Harbor without importing it."""

    version: str | None
    """Harbor's version, or None if it is not installed."""
    digest: str = ""
    """A digest that changes if another module takes Harbor's place."""
    knows_harborignore: bool = True
    has_lint: bool = False


def installed() -> Installed:
    if (path := location()) is None:
        return Installed(None)
    home = os.path.dirname(path)
    knows = os.path.exists(f"{home}/models/task/file_filter.py")
    return Installed(
        _version() or "unknown", file_digest(path), knows, os.path.isdir(f"{home}/lint")
    )


def _version() -> str | None:
    try:
        return metadata.version("harbor")
    except metadata.PackageNotFoundError:
        return None


def _complaint(load: Callable[[], Any]) -> Complaint | None:
    from pydantic import ValidationError

    try:
        with warnings.catch_warnings(action="ignore"):
            load()
    except ValidationError as error:
        first = error.errors()[0]
        return Complaint(one_line(field_errors(error.errors())), first["loc"], first["type"])
    except Exception as error:
        return Complaint(first_line(error), (), type(error).__name__)
    return None


def _is_read_as_text(path: str) -> bool:
    is_instruction = without_step(path) == "instruction.md"
    return is_instruction or is_trajectory(path) or path.endswith("/.harborignore")


def _name_undecodable(entries: Entries) -> None:
    """Raise an error at the file that is not UTF-8, since Harbor's message names none."""
    for path in filter(_is_read_as_text, entries):
        try:
            decode(entries[path].read(MAX_RENDERED), entries[path].origin)
        except Refused as refusal:
            [fault] = refusal.problems
            message, hint = f"{path}: {fault.message}", ERRORS[fault.code]
            raise refused("harbor-refused", fault.path, message, fault.line, hint) from None


def _missing_file_help(plan: Plan) -> str:
    """Say which file to add. Harbor looks for the instruction first, and then for the tests."""
    folders = step_prefixes(plan.config)
    if not all(is_file(plan.entries, f"{folder}instruction.md") for folder in folders):
        return "add instruction.md, or instruction.template.md in a template"
    scripts = (f"{folder}tests/test.sh" for folder in folders)
    if "tests/test.sh" not in plan.entries and not all(path in plan.entries for path in scripts):
        return (
            "add tests/test.sh or tests/verifier.py;"
            " a dataset's verifier.py is not used when tests/ exists"
        )
    return ""
