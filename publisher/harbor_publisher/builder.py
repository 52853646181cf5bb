"""The steps that one task goes through, for both drivers: plan, stage, Harbor's check."""

import hashlib
import os
import re
from stat import S_ISDIR
from typing import NamedTuple

from .codes import ERRORS
from .covered import Listing
from .discover import TaskSource
from .harbor_check import Harbor
from .ignores import has_harborignore, packaged
from .lints import has_solution
from .names import to_text
from .plan import Content, Entries, Plan, content_digest
from .planner import Planner
from .problems import Problem, Refused, refused
from .reading import MAX_DATA, MAX_RENDERED, decode
from .task_data import Models
from .toml_edit import line_of

_HARBOR_DECODES = re.compile(r"(steps/[^/]+/)?(instruction\.md|trajectory\.json)|.*/\.harborignore")


class Built(NamedTuple):
    """What the dataset as a whole needs to know of a task that passed."""

    name: str
    digest: str
    """Of every published path, mode and byte."""
    hub_digest: str
    shim: bool
    answer: bool
    solvable: bool
    warnings: tuple[Problem, ...]


class Builder(Planner):
    """A planner that also runs the dataset's own code, its TaskData model."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._models = Models()

    def check_fields(self, task: TaskSource, plan: Plan) -> dict[str, str]:
        """Refuse fields that fail TaskData; return the files that the verdict rests on."""
        file = f"{task.folder}/task_data.json"
        return self._models.check(plan.fields, self.homes(task), file * os.path.isfile(file))


def require_unchanged(folder: str, listing: Listing) -> None:
    """Refuse a task whose files changed since `listing`: what was read may be half of each."""
    for path, before in listing.items():
        if S_ISDIR(before.st_mode):
            continue
        try:
            now = os.lstat(f"{folder}/{path}")
        except OSError:
            now = None
        if not now or any(
            getattr(now, field) != getattr(before, field)
            for field in ("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
        ):
            message = "the file changed during the build"
            raise refused("changed-while-read", f"{folder}/{path}", message)


def check_task(harbor: Harbor, plan: Plan, folder: str) -> None:
    """Refuse the task if Harbor does not load `folder`, which holds `plan`."""
    if complaint := harbor.check_task(folder):
        if "codec can't decode" in complaint.message:
            _name_undecodable(plan.entries)
        if not complaint.key:
            raise refused("harbor-refused", "", complaint.message, help=_cure(complaint.message))
        config = plan.entries["task.toml"]
        line = line_of(config.read(MAX_DATA).decode(), *complaint.key)
        raise refused("harbor-refused", config.origin, complaint.message, line)


def summarize(plan: Plan, content: Content, harbors_digest: str | None = None) -> Built:
    return Built(
        plan.name,
        content_digest(content),
        harbors_digest or _hub_digest(plan.entries, content),
        plan.shim,
        plan.answer,
        has_solution(plan.entries),
        tuple(plan.warnings),
    )


def harbors_digest(harbor: Harbor | None, plan: Plan, folder: str) -> str | None:
    """Ask Harbor only where its versions differ: 0.22 knows no .harborignore."""
    return harbor.digest(folder) if harbor and has_harborignore(plan.entries) else None


def _hub_digest(entries: Entries, content: Content) -> str:
    """`Packager.compute_content_hash`, from the hashes that staging already took."""
    files = sorted((to_text(path), content[path][1]) for path in packaged(entries))
    text = "".join(f"{path}\0{sha256}\n" for path, sha256 in files)
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def _name_undecodable(entries: Entries) -> None:
    """Harbor's message names no file."""
    for path in filter(_HARBOR_DECODES.fullmatch, entries):
        try:
            decode(entries[path].read(MAX_RENDERED), entries[path].origin)
        except Refused as refusal:
            [fault] = refusal.problems
            message, cure = f"{path}: {fault.message}", ERRORS[fault.code]
            raise refused("harbor-refused", fault.path, message, fault.line, cure) from None


def _cure(message: str) -> str:
    if "tests/test.sh" in message:
        return "add tests/test.sh or tests/verifier.py; a dataset's verifier.py needs no tests/"
    if "instruction.md" in message:
        return "add instruction.md, or instruction.template.md in a template"
    return ""
