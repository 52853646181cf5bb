"""Whether a task's record still holds: by stats if they can prove it, else by content."""

import hashlib
import os
import sys
import time
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import harbor_publisher
from harbor_publisher.builder import Builder, require_unchanged
from harbor_publisher.compare import difference, look
from harbor_publisher.covered import Listing, covered, rendered_name
from harbor_publisher.discover import TaskSource
from harbor_publisher.plan import FOLDER, Plan, content_digest, content_of, copies, file_digest
from harbor_publisher.problems import Refused

from .signature import Signature, holds, renew, restat, sign
from .state import Record

# A validator that opens a file for each task would make the state quadratic. Past this many
# files, the record names one that can never match, and the task is validated on every run.
_MOST_INPUTS = 500


class Stale(NamedTuple):
    reason: str
    path: str = ""
    line: int = 1


class Reading(NamedTuple):
    """A task as it was just read, with the first fields of its record."""

    plan: Plan
    listing: Listing
    origin: str
    source: Signature
    inputs: dict[str, str]


def context(harbor: tuple[str | None, str]) -> str:
    """A digest of the code that decides every result."""
    digest = hashlib.sha256(repr((sys.version, harbor)).encode())
    for library in ("pathspec", "pydantic", "tomlkit"):
        digest.update(metadata.version(library).encode())
    for package in (Path(harbor_publisher.__file__).parent, Path(__file__).parent):
        for file in sorted([*package.rglob("*.py"), *package.rglob("*.sh")]):
            digest.update(file.read_bytes() + b"\0")
    return digest.hexdigest()[:24]


class Freshness:
    """One look at a dataset: shared files are read once, so it must not outlive a run."""

    def __init__(self, root: str, context: str) -> None:
        self.context = context
        self.since_ns = time.time_ns()
        self._builder = Builder(root)
        self._digest = cache(file_digest)
        self._template = cache(partial(_sign_template, since_ns=self.since_ns))

    def read(self, task: TaskSource) -> Reading:
        plan, listing = self._builder.plan(task)
        inputs = plan.shared | self._builder.check_fields(task, plan)
        source = sign(listing, self.since_ns)
        if task.row:
            source = Signature("", 0, source.files)
        inputs = inputs if len(inputs) <= _MOST_INPUTS else {"": "too many"}
        return Reading(plan, listing, self._origin(task), source, inputs)

    def proves(self, task: TaskSource, record: Record | None, folder: str) -> bool:
        """Whether `check` would return the record as it is, with no need to plan the task."""
        if record is None or record.context != self.context:
            return False
        untouched = holds(restat(folder, record.folder), record.folder)
        return untouched and self._source(task, record) is record.source

    def check(self, task: TaskSource, record: Record | None, folder: str) -> Record | Stale:
        """The record, brought up to date, if `folder` is what a clean build would give."""
        if record is None:
            return Stale("no build of it is on record")
        if record.context != self.context:
            return Stale("doit-harbor, Harbor or Python changed")
        if not (built := self.built_folder(record, folder)):
            return Stale("the built folder is gone or was changed", folder)
        if source := self._source(task, record):
            same = source is record.source and built is record.folder
            return record if same else record._replace(source=source, folder=built)
        try:
            plan, listing, origin, source, inputs = self.read(task)
            path = difference(plan.entries, folder, look(folder))
            require_unchanged(task.folder, listing)
        except Refused as refusal:
            problem = task.own(refusal.problems[0])
            return Stale(problem.message, problem.path, problem.line)
        if path is not None:
            return self.cause(task, record, plan, path)
        facts = record.built._replace(
            shim=plan.shim, answer=plan.answer, warnings=(*plan.warnings,)
        )
        return Record(self.context, origin, source, inputs, facts, built)

    def cause(self, task: TaskSource, record: Record | None, plan: Plan, path: str) -> Stale:
        """The source of a difference at the published `path`."""
        entry = plan.entries.get(path)
        if task.row and record and record.origin != self._origin(task):
            return Stale("its row changed", *task.place)
        if not path:
            return Stale("its folder in the output was changed", *task.place)
        if entry is None:
            return Stale(f"{path} is no longer in the source", f"{task.folder}/{path}")
        name = os.path.basename(entry.origin)
        if task.row and not record and rendered_name(name):
            return Stale(f"{path}, made from this row and {name}, differs", *task.place)
        return Stale(f"{path} differs", *((entry.origin, 1) if entry.origin else task.place))

    def _origin(self, task: TaskSource) -> str:
        return f"{self._builder.root}\0{task.folder}\0{task.row.digest if task.row else ''}"

    def _source(self, task: TaskSource, record: Record) -> Signature | None:
        """The source's signature, if nothing that the task was made from has changed."""
        if record.origin != self._origin(task):
            return None
        for path, digest in record.inputs.items():
            if self._digest(path) != digest:
                return None
        if not task.row:
            return renew(task.folder, record.source, covered, self.since_ns)
        files = self._template(task.folder)
        return record.source if files and files == record.source.files else None

    def built_folder(self, record: Record, folder: str) -> Signature | None:
        """The folder's signature, if it still holds what passed."""
        if signature := renew(folder, record.folder, look, self.since_ns):
            return signature
        listing = look(folder)
        if not listing or listing[""].st_mode != FOLDER:
            return None
        try:
            digest = content_digest(content_of(copies(folder, listing)))
        except Refused:
            return None
        return sign(listing, self.since_ns) if digest == record.built.digest else None


def _sign_template(folder: str, since_ns: int) -> int:
    try:
        return sign(covered(folder, template=True), since_ns).files
    except Refused:
        return 0
