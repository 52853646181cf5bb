"""`publish:<name>`: the atomic move. It runs in the main process, which holds the lock."""

import hashlib
import os
from pathlib import Path
from typing import TextIO

from doit.exceptions import InvalidCommand

from harbor_publisher.commit import commit, commit_one, unpublish
from harbor_publisher.compare import look
from harbor_publisher.diagnostics import causes, count, printable, relative, render
from harbor_publisher.filesystem import remove_large
from harbor_publisher.output import check_place
from harbor_publisher.plan import Entries, content_digest, content_of, file_digest
from harbor_publisher.problems import Refused, os_errors, raise_any, refused
from harbor_publisher.work_folder import borrowed

from ..changes import Change, names_in, root_changes, worth_telling
from ..freshness import Stale
from ..rule import DatasetRule
from ..signature import holds, linked_hash, restat, sign
from .gate import first_stale
from .status import pending
from .trial import jobs_folder


class Publish(DatasetRule):
    kind = "publish"

    def why(self) -> str | None:
        build, output = self.build, self.build.output
        self._changes = self._find_changes()
        if self._changes:
            return count(len(self._changes), "change")
        stamped = file_digest(output.stamp) == hashlib.sha256(self._stamp()).hexdigest()
        if not stamped or os.path.lexists(output.stage):
            return "the work folder is out of date"
        build.reached.add(self.kind)
        return None

    def act(self) -> None:
        build, output = self.build, self.build.output
        stamp, next_stamp = self._stamp(), Path(f"{output.stamp}.next")
        restamp = self._changes or file_digest(output.stamp) != hashlib.sha256(stamp).hexdigest()
        with os_errors("write-failed", output.work):
            if restamp:
                next_stamp.write_bytes(stamp)  # Now, so that a full disk stops the publish.
            if self._changes:
                self._commit()
            else:
                remove_large(output.stage)
            build.staged.clear()
            build.changes = worth_telling(self._changes)
            build.reached.add(self.kind)
            if restamp:
                next_stamp.replace(output.stamp)

    def explain(self) -> str | None:
        if reason := first_stale(self.build):
            return reason
        changes = pending(self.run, self.build)
        return f"{count(len(changes), 'change')} to make" if changes else None

    def clean(self, outstream: TextIO, dryrun: bool) -> None:
        output, base = self.build.output, os.getcwd()
        found = [p for p in (output.path, jobs_folder(self.build), output.work) if os.path.isdir(p)]
        try:
            raise_any(self.build.faults)
            check_place(output, self.build.source.folder, ())
            for path in found:
                print(printable(f"{self.name} - removing {relative(path, base)}"), file=outstream)
            if found and not dryrun:
                with borrowed(output), os_errors("write-failed", output.work):
                    remove_large(jobs_folder(self.build))
                    for name in unpublish(output):
                        note = f"{self.name} - kept {name}, which no publish wrote"
                        print(printable(note), file=outstream)
        except Refused as refusal:
            lines = render(causes(refusal.problems), base)
            raise InvalidCommand("\n".join([f"{self.name} was not cleaned", *lines])) from None

    @property
    def _root(self) -> Entries:
        assert self.build.root, "the gate has passed"
        return self.build.root.entries

    def _stamp(self) -> bytes:
        """A digest of the whole output, for Make."""
        tasks = {id: (0, record.built.digest) for id, record in self.build.records.items()}
        return f"{content_digest(tasks | content_of(self._root))}\n".encode()

    def _find_changes(self) -> list[Change]:
        build, changes = self.build, []
        published = names_in(build.output)
        for name in sorted(build.staged & build.records.keys()):
            place = build.source.tasks[name].place
            reason, path, line = build.stale.get(name) or Stale("an earlier run built it")
            if name not in published:
                changes.append(Change("add", name, "it is not in the output", *place))
            else:
                changes.append(Change("change", name, reason, *((path, line) if path else place)))
        return [*changes, *root_changes(build.output, self._root, build.records)]

    def _commit(self) -> None:
        build, output = self.build, self.build.output
        staged = build.staged & build.records.keys()
        for name in staged:
            self._verify(name)
        first, *others = self._changes
        alone = not others and first.action == "change" and first.entry != "."
        if alone and commit_one(output, first.entry, staged, self._root):
            return
        kept = {name: self._verify(name) for name in build.records if name not in staged}
        commit(output, staged, kept, self._root)
        # Linking changed every ctime. Sign the twins, or the next run would read them all.
        for name, before in kept.items():
            record, listing = build.records[name], look(f"{output.path}/{name}")
            signature = sign(listing, None)
            if (signature.paths, linked_hash(listing.values())) == (record.folder.paths, before):
                build.remember(name, record._replace(folder=signature))

    def _verify(self, name: str) -> int:
        """Refuse a folder that has changed since it passed; else return its `linked_hash`."""
        record, folder = self.build.records[name], self.build.folder(name)
        stats = restat(folder, record.folder)
        if not holds(stats, record.folder) and not self.build.freshness.built_folder(
            record, folder
        ):
            raise refused("changed-while-read", folder, "the folder changed after it was checked")
        return linked_hash(stats)
