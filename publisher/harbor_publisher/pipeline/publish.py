"""The last step of a publish makes the output hold what has passed."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

from ..base.filesystem import remove_large
from ..base.problems import os_errors
from ..model.changes import Change
from ..model.entries import Entries, content_of, file_digest
from ..model.keys import content_digest
from ..model.layout import MARKER
from ..model.summary import Summary
from ..options import Options
from ..output.commit import commit, drop_stuck_spare, tidy, unpublish, unstage_others
from ..output.compare import root_changes
from ..output.place import Output, check_place
from ..output.work import borrowed, discard
from .preview import remove_previews


class Cache(Protocol):
    """A cache knows how each built folder looked when it passed."""

    def verify(self, name: str) -> None:
        """Refuse a task whose built folder has changed since."""

    def has_twin(self, name: str) -> bool:
        """Tell whether the spare has hard links to just the files of the task's built folder."""


class Commit:
    """A commit replaces the output. `staged` has the change of each task in the stage."""

    def __init__(
        self,
        output: Output,
        built: Mapping[str, Summary],
        staged: Mapping[str, Change],
        root: Entries,
    ) -> None:
        self._output, self._built, self._staged, self._root = output, built, staged, root
        self._all = [*(staged[id] for id in sorted(staged)), *root_changes(output, root, built)]
        self.changes = worth_telling(self._all)
        tasks = {id: (0, task.digest) for id, task in built.items()}
        self.digest = content_digest(tasks | content_of(root))
        """The digest of the whole output."""
        self._stamp = f"{self.digest}\n".encode()
        stamped = file_digest(output.stamp) == hashlib.sha256(self._stamp).hexdigest()
        self._restamp = bool(self.changes) or not stamped

    def move(self, cache: Cache | None = None) -> list[str]:
        """Change the output. Without a `cache`, the stage becomes it, and no spare is kept.

        Returns the tasks whose files got new hard links, which changes their times.
        """
        output, staged = self._output, self._staged
        with os_errors("write-failed", output.work):
            if self._restamp:  # Now, so that a full disk stops the publish.
                Path(f"{output.stamp}.next").write_bytes(self._stamp)
            unstage_others(output, staged)
            if not self._all:
                discard(output, output.stage)
                return []
        ready = set(staged)
        if cache:
            drop_stuck_spare(output)
            ready = set(filter(cache.has_twin, self._built.keys() - staged.keys()))
        linked = {}
        for name in (name for name in self._built if name not in ready):
            linked[name] = f"{output.stage if name in staged else output.path}/{name}"
            if cache:
                cache.verify(name)
        relinked = commit(
            output, output.spare if cache else output.stage, ready, linked, self._root
        )
        tidy(output, self._built.keys() - staged.keys(), staged if cache else None)
        return relinked

    def stamp(self) -> None:
        """Tell Make that the output has changed."""
        if self._restamp:
            with os_errors("write-failed", self._output.work):
                os.replace(f"{self._output.stamp}.next", self._output.stamp)


def worth_telling(changes: list[Change]) -> list[Change]:
    """The marker changes with the list of names, which is no news."""
    return [change for change in changes if change.entry != MARKER] or changes


def clean(options: Options, dry_run: bool) -> Iterator[tuple[str, str]]:
    """Remove what a publish wrote. Yields each thing to say, with a {} for its path."""
    output, source = Output(options.output), os.path.realpath(options.source)
    check_place(output, source, ())
    jobs = output.jobs(source)
    found = [path for path in (output.path, jobs, output.work) if os.path.isdir(path)]
    yield from (("removing {}", path) for path in found)
    if found and not dry_run:
        with borrowed(output, "doit clean"), os_errors("write-failed", output.work):
            remove_large(jobs)
            remove_previews(output)
            kept = unpublish(output)
        kept += filter(os.path.isdir, [output.left])
        yield from (("kept {}, which no publish wrote", name) for name in kept)
