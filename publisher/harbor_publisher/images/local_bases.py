"""A local base is one that tasks name by a tag in this machine's engine.

Every checkout on the machine shares that tag. So a run holds a shared lock on it during trials, and
needs an exclusive one to move it. Any other program ignores the lock, so the tag is checked too.
"""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ..base.problems import Refused, os_errors, refused
from ..model.images import Pushes
from ..model.keys import key_of
from ..options import ImageOptions
from ..source.reader import Reader
from .build_folders import Build
from .catalogue import base_facts, bases_of
from .engine import Engine
from .recipes import recipe_of

_ATTEMPTS = 3


class LocalBases:
    """The named bases, and their parents that were not pushed."""

    def __init__(
        self,
        engine: Engine,
        reader: Reader,
        options: ImageOptions,
        names: Iterable[str],
        digests: Mapping[str, list[str]] | None = None,
    ) -> None:
        """`digests` has what outside tags name now. A base on another image is built again."""
        self._engine, self._options, self._digests = engine, options, digests or {}
        self._facts, self._recipes = base_facts(reader, options), bases_of(reader, options)
        self._dockerfiles = {base.name: base.dockerfile for base in options.bases}
        self._pins = {name: base.pin for name, base in self._facts.items() if base.pin}
        needed = set(names)
        for name in reversed(self._facts):
            if name in needed and name not in self._pins:
                needed.update(set(self._recipes[name].bases) - self._pins.keys())
        self._names = [name for name in self._facts if name in needed]

    @contextmanager
    def hold(self, say: Callable[[str], None]) -> Iterator[Pushes]:
        """Build each base that the engine lacks, and keep other runs from moving the tags."""
        built: set[str] = set()
        for _ in range(_ATTEMPTS):
            with self._lock(fcntl.LOCK_SH, say):
                if not (stale := [name for name in self._names if not self._is_current(name)]):
                    yield Pushes(sorted(built), len(self._names) - len(built), [], [])
                    return
            with self._lock(fcntl.LOCK_EX, say):
                for name in self._names:
                    if not self._is_current(name):
                        self._build(name)
                        built.add(name)
        raise self._moved(stale[0])

    def require_unmoved(self) -> None:
        """Call this before a result is kept. A tag may be gone, since Harbor has Podman drop it."""
        for name in self._names:
            label = self._engine.label_of(name)
            if label is not None and not self._matches(name, label):
                raise self._moved(name)

    def _is_current(self, name: str) -> bool:
        return self._matches(name, self._engine.label_of(name) or "")

    def _matches(self, name: str, label: str) -> bool:
        """A label has the base's content, and then the digests of the outside images below it."""
        content, *built_on = label.split(",")
        outside = self._outside_digests(name)
        return content == self._label(name) and all(set(one) & set(built_on) for one in outside)

    def _outside_digests(self, name: str) -> list[list[str]]:
        """List the known digests of each outside image that an unpinned base is built from."""
        if name in self._pins:
            return []
        images = self._facts[name].references
        own = [self._digests[image] for image in images if self._digests.get(image)]
        parents = self._recipes[name].bases
        return own + [digests for parent in parents for digests in self._outside_digests(parent)]

    def _label(self, name: str) -> str:
        """The hash of a base's content covers the platform of pushes, but not the engine's own."""
        if name in self._pins:
            return self._pins[name]
        content, platform = self._facts[name].content, self._engine.own_platform
        return content if platform == self._options.platform else f"{content}-{platform}"

    def _build(self, name: str) -> None:
        # Harbor builds a task for the engine's own platform, so its base must be for that too.
        recipe, platform = self._recipes[name], self._engine.own_platform
        if name in self._pins:  # A new build would be another image than the one that was locked.
            recipe = recipe_of(f"FROM {self._pins[name]}\n".encode(), {}, self._options)
            platform = self._options.platform
        build = Build(recipe, self._pins, self._dockerfiles[name])
        built_on = sorted({digest for one in self._outside_digests(name) for digest in one})
        self._engine.build_local(build, name, ",".join([self._label(name), *built_on]), platform)

    def _moved(self, name: str) -> Refused:
        message = f"another program moved the tag {name}, so a trial may have run on another image"
        return refused("base-moved", self._dockerfiles[name], message)

    @contextmanager
    def _lock(self, mode: int, say: Callable[[str], None]) -> Iterator[None]:
        """Every run takes the locks in one order, so no two wait for each other."""
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = f"{cache}/doit-harbor/bases"
        with ExitStack() as held:
            for name in sorted({name.removeprefix("localhost/") for name in self._names}):
                with os_errors("write-failed", folder):
                    os.makedirs(folder, exist_ok=True)
                    file = held.enter_context(open(f"{folder}/{key_of(name)}.lock", "a+"))
                    try:
                        fcntl.flock(file, mode | fcntl.LOCK_NB)
                    except BlockingIOError:
                        say(f"waiting for another run that uses the base {name}")
                        fcntl.flock(file, mode)
                    # Closing would not be enough, if a process was forked in the meantime.
                    held.callback(fcntl.flock, file, fcntl.LOCK_UN)
            yield
