"""A publish copies dataset.toml without [gym], and can bring its digests up to date."""

import os
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from ..base.diagnostics import some
from ..base.problems import Problem, refused
from ..base.reading import MAX_DATA, decode, lookup, parse_toml, read_bytes
from ..base.toml_edit import append, value_text, with_values, without_root_key
from ..base.toml_lines import KeyPath, line_in, lines_of
from ..model.layout import is_harbor_name


class Manifest:
    """A manifest is the source's dataset.toml, with the edits that a publish makes to it."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self._source = text.removeprefix("\ufeff")
        self.data = parse_toml(self._source, path)
        self._lines: dict[KeyPath, int] | None = None
        self.dropped: set[KeyPath] = set()
        self.text = self._source
        """The text to publish has no gym key."""
        if "gym" in self.data:
            self.text = without_root_key(self._source, "gym", path)

    @classmethod
    def read(cls, path: str) -> "Manifest":
        if not os.path.isfile(path):
            raise refused("unreadable", path, "it is not a regular file")
        manifest = cls(decode(read_bytes(path, MAX_DATA), path), path)
        name = lookup(manifest.data, "dataset", "name")
        if manifest.published and not is_harbor_name(name):
            fault = "is missing" if name is None else f"{name!r} is not a Harbor name, org/name"
            line = manifest.line("dataset", "name")
            raise refused("bad-manifest", path, f"[dataset].name {fault}", line)
        return manifest

    @property
    def published(self) -> bool:
        return bool(self.data.keys() - {"gym"})

    def line(self, *key: str | int) -> int:
        if self._lines is None:
            self._lines = lines_of(self._source)
        return line_in(self._lines, *key)

    def entries(self, array: str, key: str) -> Iterator[tuple[int, str, Any]]:
        """Yield the index, `key` and digest of each valid entry. Harbor refuses the others."""
        found = self.data.get(array)
        for index, entry in enumerate(found if isinstance(found, list) else ()):
            if isinstance(value := lookup(entry, key), str) and (array, index) not in self.dropped:
                yield index, value, entry.get("digest")

    def drop_tasks(self, names: Container[str]) -> None:
        listed = list(self.entries("tasks", "name"))
        self.dropped |= {("tasks", index) for index, name, _ in listed if name in names}

    def synced(self, tasks: Mapping[str, str], files: Mapping[str, str]) -> str:
        """Return the text without the dropped tasks, and with these digests of tasks and files."""
        edits: dict[KeyPath, str | None] = dict.fromkeys(self.dropped)
        for array, key, digests in (("tasks", "name", tasks), ("files", "path", files)):
            for index, name, digest in self.entries(array, key):
                if digests.get(name, digest) != digest:
                    edits[array, index, "digest"] = digests[name]
        text = with_values(self.text, edits, self.path) if edits else self.text
        listed = self.data.get("tasks", [])
        if not tasks or not isinstance(listed, list) or len(listed) > len(self.dropped):
            return text
        if "tasks" in self.data:  # `tasks = []`, as `harbor init` writes it
            text = without_root_key(text, "tasks", self.path)
        new = (
            f'\n[[tasks]]\nname = {value_text(name)}\ndigest = "{tasks[name]}"\n'
            for name in sorted(tasks)
        )
        return append(text, "".join(new), text)

    def lint(
        self,
        tasks: Mapping[str, str],
        sync: bool,
        elsewhere: Callable[[], set[str]],
        released: Container[str],
    ) -> Iterator[Problem]:
        """Yield the manifest's warnings. `tasks` has each published task's digest, by name.

        `elsewhere` finds the tasks that other manifests list, which this one may well omit.
        `released` has the names that the dataset's lock has had.
        """
        for table in ("defaults", "tasks"):
            if _overrides(lookup(self.data, "gym", table)):
                message = (
                    f"[gym.{table}] is not published, so Harbor and Gym use different settings"
                )
                yield Problem("gym-overrides", self.path, message, self.line("gym", table))
        if not self.published:
            return
        org = self.data["dataset"]["name"].partition("/")[0]
        listed = list(self.entries("tasks", "name"))
        for index, name, digest in listed:
            if not sync and tasks.get(name, digest) != digest:
                message = "this is not the published task's digest, and `harbor add` would copy it"
                line = self.line("tasks", index, "digest")
                yield Problem("stale-digest", self.path, message, line, name)
            elif sync and name not in tasks and (name.startswith(f"{org}/") or name in released):
                message = "[[tasks]] lists a task of the dataset's own that has no folder"
                yield Problem("orphan-pin", self.path, message, self.line("tasks", index), name)
        unlisted = sorted(tasks.keys() - {name for _, name, _ in listed})
        if unlisted and listed:
            unlisted = sorted(set(unlisted) - elsewhere())
        if unlisted and (listed or not sync):
            message = (
                f"[[tasks]] omits {len(unlisted):,} of the published tasks,"
                f" so the hub's dataset lacks them: {some(unlisted, 3)}"
            )
            help = "add their entries; a manifest with no [[tasks]] is filled in by itself"
            line = self.line("tasks")
            yield Problem("unlisted-task", self.path, message, line, help=help if sync else "")


def _overrides(settings: Any) -> bool:
    """Tell whether a value changes how a task runs. Gym's scaffold writes some that do not."""
    if not isinstance(settings, dict):
        return bool(settings)
    for key, value in settings.items():
        if isinstance(value, dict | list):
            if _overrides(value):
                return True
        elif value != 1 or not (key == "num_repeats" or key.endswith("multiplier")):
            return True
    return False
