"""A task is fresh while its record holds. Its inputs are those that its planning declared."""

import hashlib
import os
import shutil
import sys
from functools import partial
from importlib import metadata
from pathlib import Path

from harbor_publisher import pipeline
from harbor_publisher.base.listing import Listing, look, walk
from harbor_publisher.base.problems import Refused
from harbor_publisher.model.entries import FOLDER, content_of, copies
from harbor_publisher.model.keys import content_digest, key_of
from harbor_publisher.pipeline import BuiltTask, Checkers, Installed, Reader, Reads, TaskSource

from .records import Record
from .signature import Signature, holds, renew, sign

LIBRARIES = (
    "markdown-it-py",
    "pathspec",
    "pydantic",
    "pyyaml",
    "tomlkit",
    "tree-sitter",
    "tree-sitter-bash",
)
"""The libraries that read a task, so that an upgrade of one can change a result."""
_FACT_CHANGED = {"base": "a base image changed", "git": "what git ignores or tracks changed"}


def tools_digest(harbor: Installed) -> str:
    """Hash the code that decides every result."""
    digest = hashlib.sha256(repr((sys.version, harbor)).encode())
    digest.update(os.fsencode(shutil.which("bash") or ""))  # Without it, no script is parsed.
    for library in LIBRARIES:
        digest.update(metadata.version(library).encode())
    for package in (Path(pipeline.__file__).parents[1], Path(__file__).parents[1]):
        for path in walk(str(package), lambda _, entry: entry.name != "__pycache__"):
            if path.endswith((".py", ".sh")):
                with open(f"{package}/{path}", "rb", buffering=0) as file:
                    digest.update(file.read() + b"\0")
    return digest.hexdigest()[:24]


class Freshness:
    """The test of records against one reader of the source. It must not outlive a run."""

    def __init__(self, reader: Reader, checkers: Checkers, tools: str) -> None:
        self.reader, self.checkers, self.tools = reader, checkers, tools
        self._settings = key_of(reader.options, checkers.key)
        self._hashes: dict[str, int] = {}
        self._git_digests: dict[str, str] = {}

    def record(self, built: BuiltTask, reads: Reads, folder: Listing) -> Record:
        """Record a task that has passed. `folder` is the listing of its built folder."""
        since = self.reader.since_ns
        return Record(
            self.tools,
            self._settings,
            reads.task.key,
            reads.own[0],
            sign(reads.own[1], since),
            {input: self._hash(input) for input in reads.others},
            {name: self._fact(name) for name in reads.facts},
            sign(folder, None if built.written else since),
            built,
        )

    def why(self, task: TaskSource, record: Record, folder: str) -> str | None:
        """Say why stats alone do not prove that `folder` is what a clean build would give."""
        if reason := self._why_others(task, record):
            return reason
        if record.own_input and not holds(record.own_input.partition(":")[2], record.own):
            return "its files were touched"
        return None if holds(folder, record.folder) else "the built folder is gone or was touched"

    def renewed(self, task: TaskSource, record: Record, folder: str) -> Record | None:
        """Update a record if only the times of folders have changed. No source file is read."""
        if self._why_others(task, record):
            return None
        own: Signature | None = record.own
        if record.own_input:
            lister = partial(pipeline.observe, record.own_input)
            path = record.own_input.partition(":")[2]
            own = renew(path, record.own, lister, self.reader.since_ns)
        if own and (built := self.built_folder(record.task.summary.digest, record.folder, folder)):
            return record._replace(own=own, folder=built)
        return None

    def built_folder(self, digest: str, signature: Signature, folder: str) -> Signature | None:
        """Return the folder's signature, if the folder still holds what passed."""
        if now := renew(folder, signature, partial(look, folder), self.reader.since_ns):
            return now
        listing = look(folder)
        if not listing or listing[""].st_mode != FOLDER:
            return None
        try:
            same = content_digest(content_of(copies(folder, listing))) == digest
        except Refused:
            return None
        return sign(listing, self.reader.since_ns) if same else None

    def _why_others(self, task: TaskSource, record: Record) -> str | None:
        if record.tools != self.tools:
            return "doit-harbor, Harbor or Python changed"
        if record.settings != self._settings:
            return "the dataset's settings, or a check's files, changed"
        if record.origin != task.key:
            return "its row or its place changed"
        for input, known in record.others.items():
            if not known or self._hash(input) != known:
                return f"{input.partition(':')[2]} was touched"
        for name, digest in record.facts.items():
            if self._fact(name) != digest:
                return _FACT_CHANGED.get(name.partition(":")[0], "a lock changed")
        return None

    def with_facts(self, record: Record, facts: dict[str, object]) -> Record:
        """Return the record with new values for facts that it read. None drops a fact."""
        digests = {}
        for name, digest in record.facts.items():
            if name not in facts:
                digests[name] = digest
            elif facts[name] is not None:
                digests[name] = key_of(facts[name])
        return record._replace(facts=digests)

    def _fact(self, name: str) -> str:
        """Hash a fact. What git says of a folder can be long, and all its rows read it."""
        digest = self._git_digests.get(name) or key_of(self.reader.facts.get(name))
        if name.startswith("git:"):
            self._git_digests[name] = digest
        return digest

    def _hash(self, input: str) -> int:
        if input not in self._hashes:
            try:
                self._hashes[input] = sign(self.reader.shared(input), self.reader.since_ns).timeless
            except Refused:
                self._hashes[input] = 0
        return self._hashes[input]
