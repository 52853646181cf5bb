"""The last step: make the output hold what has passed."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..base.entries import Entries, content_digest, content_of, file_digest
from ..base.filesystem import remove_large
from ..base.names import MARKER
from ..base.problems import os_errors
from ..base.values import Built, Change
from ..options import Options
from ..output.commit import commit, commit_one, unpublish
from ..output.compare import root_changes
from ..output.lock import borrowed, discard
from ..output.place import Output, check_place


class Commit:
    """What it takes to publish. `staged` has the change of each task that is in the stage."""

    def __init__(
        self,
        output: Output,
        built: Mapping[str, Built],
        staged: Mapping[str, Change],
        root: Entries,
    ) -> None:
        self._output, self._built, self._staged, self._root = output, built, staged, root
        self._all = [*(staged[id] for id in sorted(staged)), *root_changes(output, root, built)]
        self.changes = worth_telling(self._all)
        tasks = {id: (0, task.digest) for id, task in built.items()}
        self.digest = content_digest(tasks | content_of(root))
        """Of the whole output."""
        self._stamp = f"{self.digest}\n".encode()
        stamped = file_digest(output.stamp) == hashlib.sha256(self._stamp).hexdigest()
        self._restamp = bool(self.changes) or not stamped

    def move(self, verify: Callable[[str], object] = id) -> list[str]:
        """Change the output. `verify` refuses a task whose folder is no longer what passed.

        Returns the tasks whose files were linked anew, which changes their times.
        """
        output = self._output
        with os_errors("write-failed", output.work):
            if self._restamp:  # Now, so that a full disk stops the publish.
                Path(f"{output.stamp}.next").write_bytes(self._stamp)
            if not self._all:
                discard(output, output.stage)
                return []
        for name in self._staged:
            verify(name)
        first, *others = self._all
        alone = not others and first.action == "change" and first.entry != "."
        if alone and commit_one(output, first.entry, self._staged, self._root):
            return []
        kept = [name for name in self._built if name not in self._staged]
        for name in kept:
            verify(name)
        commit(output, self._staged, kept, self._root)
        return kept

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
        with borrowed(output), os_errors("write-failed", output.work):
            remove_large(jobs)
            kept = unpublish(output)
        yield from (("kept {}, which no publish wrote", name) for name in kept)
