"""The next release of a dataset has a version, a list of changes and a new lock."""

from collections.abc import Mapping
from typing import Any

from ..base.problems import refused
from ..model.changes import Diff, Difference
from ..model.summary import Summary
from .effects import EFFECTS, difference_of, effect_of_versions, names_to_show
from .lock_file import Lock, LockedTask, read_lock, write_lock
from .numbers import FIRST, bumped, least_version, text_of, version_of

_MERGED = "the lock was merged from two releases, so the result gets a version of its own"


class Release:
    """A release compares the dataset as it is now with the lock. Only `record` writes."""

    def __init__(
        self, lock: Lock, tasks: Mapping[str, Summary], root: str, written: tuple[Any, str, int]
    ) -> None:
        """`root` hashes the root's files. `written` is the source's version, file and line."""
        locked, is_merged = dict(lock.tasks), lock.is_merged
        changes = []
        same_content = lock.root == root and not is_merged
        for id in sorted(locked.keys() | tasks.keys()):
            old = locked.get(id)
            if id in tasks:
                new = LockedTask.from_line(tasks[id].lock_line)
                if new == old:
                    continue
                locked[id] = new
                changes.append(_difference(id, old, new, tasks[id].effect))
                same_content &= old is not None and old.parts == new.parts
            elif old and old.parts:
                locked[id] = old._replace(parts={})
                changes.append(Difference(id, "removed", old.version, None, []))
                same_content = False

        effects = {"", *(change.effect for change in changes)}
        if lock.root != root:
            effects.add("reuse")
        if is_merged:
            effects.add("rerun")
        least = [bumped(lock.version, effect) for effect in effects if lock.version]
        self.version = text_of(max([least_version(*written), *least]))
        self.released_as = lock.version if same_content else None
        """The lock's version if the content is still that release's, and else None."""
        self.diff = Diff(changes, lock.version, self.version, _MERGED if is_merged else "")
        self.before = lock
        self.after = lock._replace(tasks=locked, version=self.version, root=root)

    def record(self, path: str) -> None:
        """Write the lock, unless the release changes nothing."""
        before, after = self.before, self.after
        if read_lock(path) != before:
            raise refused("changed-while-read", path, "the lock changed during the build")
        if after == before:
            return
        checksums = {id: checksum for id, checksum in before.checksums.items() if id}
        if before.version:
            changed = [change.task for change in self.diff.tasks] or [""]
            checksums |= dict.fromkeys(changed, after.checksum)
        write_lock(path, after._replace(checksums=checksums))


def with_blind_spots(diff: Diff, tasks: Mapping[str, Summary]) -> Diff:
    """Add what the versions cannot tell: image tags, local bases, and tasks with no name."""
    tags = {tag for task in tasks.values() for tag in task.image_tags}
    nameless = sum(bool(task.lock_line) and not task.name for task in tasks.values())
    bases = {base for task in tasks.values() if task.images for base in task.images.local}
    return diff._replace(tags=sorted(tags), local_bases=sorted(bases), nameless=nameless)


def is_misleading(one: Summary, other: Summary) -> bool:
    """Tell whether two datasets' tasks of one name give one version to two contents, now or later.

    At least one of the two has a lock.
    """
    if one.lock_line and other.lock_line:
        return (
            LockedTask.from_line(one.lock_line).parts != LockedTask.from_line(other.lock_line).parts
        )
    locked, unlocked = (one, other) if one.lock_line else (other, one)
    next_version = LockedTask.from_line(locked.lock_line).version
    version = version_of(unlocked.version)
    if version is None or not FIRST <= version <= (version_of(next_version) or ()):
        return False
    if not locked.version and unlocked.version == next_version:
        # A draft lacks the version, so its hub digest differs anyway. A release compares that.
        return locked.views["nop"] != unlocked.views["nop"]
    return locked.hub_digest != unlocked.hub_digest


def _difference(id: str, old: LockedTask | None, new: LockedTask, effect: str) -> Difference:
    if old is None or not old.parts:
        return Difference(id, "added", None, new.version, [])
    changed = names_to_show(old.changed_parts(new))
    difference = difference_of(id, effect, old.version, new.version, changed)
    if not (old.version and new.version) or new.version == text_of(bumped(old.version, effect)):
        return difference
    # The source or another lock has set the version, and that is what Harbor goes by.
    by_version = effect_of_versions(old.version, new.version)
    if difference.declared and by_version == "reuse":
        return difference
    if EFFECTS.index(by_version) > EFFECTS.index(difference.effect):
        # Only a reuse that was declared for another dataset gives less than the content asks for.
        return difference._replace(effect=by_version, declared=True)
    return Difference(id, by_version, old.version, new.version, [*changed, "task.toml (version)"])
