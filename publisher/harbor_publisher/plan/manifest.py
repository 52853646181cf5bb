"""dataset.toml as it is published: without [gym], and with fresh digests if asked."""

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
    """A source dataset.toml."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self._source = text.removeprefix("\ufeff")
        self.data = parse_toml(self._source, path)
        self._lines: dict[KeyPath, int] | None = None
        self.dropped: set[KeyPath] = set()
        self.text = self._source
        """Without the gym key."""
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
        """The index, `key` and digest of each well-formed entry; Harbor refuses the others."""
        found = self.data.get(array)
        for index, entry in enumerate(found if isinstance(found, list) else ()):
            if isinstance(value := lookup(entry, key), str) and (array, index) not in self.dropped:
                yield index, value, entry.get("digest")

    def drop_pins(self, names: Container[str]) -> None:
        pins = self.entries("tasks", "name")
        self.dropped |= {("tasks", index) for index, name, _ in list(pins) if name in names}

    def synced(self, tasks: Mapping[str, str], files: Mapping[str, str]) -> str:
        """`text` without the dropped pins, and with these digests by task name and file name."""
        edits: dict[KeyPath, str | None] = dict.fromkeys(self.dropped)
        for array, key, digests in (("tasks", "name", tasks), ("files", "path", files)):
            for index, name, digest in self.entries(array, key):
                if digests.get(name, digest) != digest:
                    edits[array, index, "digest"] = digests[name]
        text = with_values(self.text, edits, self.path) if edits else self.text
        pins = self.data.get("tasks", [])
        if not tasks or not isinstance(pins, list) or len(pins) > len(self.dropped):
            return text
        if "tasks" in self.data:  # `tasks = []`, as `harbor init` writes it
            text = without_root_key(text, "tasks", self.path)
        new = (
            f'\n[[tasks]]\nname = {value_text(name)}\ndigest = "{tasks[name]}"\n'
            for name in sorted(tasks)
        )
        return append(text, "".join(new), text)

    def lint(
        self, tasks: Mapping[str, str], sync: bool, elsewhere: Callable[[], set[str]]
    ) -> Iterator[Problem]:
        """Warnings, given the digest of each published task by its name.

        `elsewhere` finds the tasks that other manifests list, which this one may well omit.
        """
        for table in ("defaults", "tasks"):
            if _overrides(lookup(self.data, "gym", table)):
                message = f"[gym.{table}] stays behind, so Harbor uses other settings than Gym"
                yield Problem("gym-overrides", self.path, message, self.line("gym", table))
        if not self.published:
            return
        org = self.data["dataset"]["name"].partition("/")[0]
        pins = list(self.entries("tasks", "name"))
        for index, name, digest in pins:
            if not sync and tasks.get(name, digest) != digest:
                message = "the digest is not the published folder's; `harbor add` copies it stale"
                line = self.line("tasks", index, "digest")
                yield Problem("stale-digest", self.path, message, line, name)
            elif sync and name not in tasks and name.startswith(f"{org}/"):
                message = "[[tasks]] pins a task of the dataset's own org that has no folder"
                yield Problem("orphan-pin", self.path, message, self.line("tasks", index), name)
        unlisted = sorted(tasks.keys() - {name for _, name, _ in pins})
        if unlisted and pins:
            unlisted = sorted(set(unlisted) - elsewhere())
        if unlisted and (pins or not sync):
            message = (
                f"[[tasks]] omits {len(unlisted):,} of the published tasks,"
                f" so the hub's dataset lacks them: {some(unlisted, 3)}"
            )
            cure = "add their [[tasks]] entries, or remove all entries to have every task listed"
            line = self.line("tasks")
            yield Problem("unlisted-task", self.path, message, line, help=cure if sync else "")


def _overrides(settings: Any) -> bool:
    """Whether any value changes how a task runs. Gym's scaffold spells out some that do not."""
    if not isinstance(settings, dict):
        return bool(settings)
    for key, value in settings.items():
        if isinstance(value, dict | list):
            if _overrides(value):
                return True
        elif value != 1 or not (key == "num_repeats" or key.endswith("multiplier")):
            return True
    return False
