"""Build and push the images that the images' lock lacks."""

from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from ..base.locks import require_not_ignored
from ..base.problems import Problem, Refused
from ..model.images import Pushes, Recipe
from ..options import ImageOptions
from ..source.reader import Reader
from .build_folders import Build
from .catalogue import bases_of
from .engine import Engine
from .lock_file import Pushed, read_images_lock, record_push
from .recipes import image_key
from .references import base_named, references
from .variables import UNKNOWN

_AT_ONCE = 4


class Wanted(NamedTuple):
    """An image that the dataset needs: a base, or the image of one folder of a task."""

    name: str
    """The base's name, or the task's id."""
    folder: str
    """The build context in the task, or "" for a base."""
    digest: str
    bases: tuple[str, ...]
    read: Callable[[], tuple[Recipe, str]]
    """A function that returns the recipe, and the path of the author's Dockerfile."""

    @property
    def is_base(self) -> bool:
        return not self.folder

    @property
    def label(self) -> str:
        return self.name if self.folder in ("", "environment") else f"{self.name}/{self.folder}"


def wanted_bases(reader: Reader, options: ImageOptions, names: Collection[str]) -> list[Wanted]:
    recipes = bases_of(reader, options)
    files = {base.name: base.dockerfile for base in options.bases}

    def read(name: str) -> tuple[Recipe, str]:
        return recipes[name], files[name]

    return [
        Wanted(name, "", recipe.digest, recipe.bases, partial(read, name))
        for name, recipe in recipes.items()
        if name in names
    ]


class Pushing:
    """The pushes of each wanted image that the lock lacks, each as soon as its bases are pushed."""

    def __init__(self, engine: Engine, options: ImageOptions, done: set[str], verify: bool) -> None:
        """`done` holds the keys that this run has built. The run's datasets share it.

        With `verify`, the registry is asked for each pin, which counts against its limit on pulls.
        """
        self._verify = verify
        self._engine, self._options, self._done = engine, options, done
        require_not_ignored(options.lock)  # Now, or an image would be pushed and not recorded.
        self._locked = read_images_lock(options.lock)
        self._pins: dict[str, str] = {}
        self._notes: set[str] = set()

    def push(
        self,
        wanted: list[Wanted],
        refreshes: Callable[[Wanted], bool],
        show: Callable[[int, int, int], None],
    ) -> Pushes:
        from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

        by_recipe: dict[tuple[str, tuple[str, ...]], list[Wanted]] = {}
        for one in wanted:
            by_recipe.setdefault((one.digest, one.bases), []).append(one)
        waiting, built, kept = list(by_recipe.values()), [], 0
        ready = deque(self._take_ready(waiting))
        problems: list[Problem] = []
        running: dict[Future[tuple[str, bool]], list[Wanted]] = {}
        threads = ThreadPoolExecutor(_AT_ONCE)
        try:
            while ready or running:
                # Submit no more than can run, since each `wait` looks at every future.
                while ready and len(running) < _AT_ONCE:
                    same = ready.popleft()
                    refresh = any(map(refreshes, same))
                    running[threads.submit(self._push_unless_locked, same[0], refresh)] = same
                left = len(waiting) + len(ready) + len(running)
                show(len(by_recipe) - left, len(by_recipe), len(problems))
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    same = running.pop(future)
                    try:
                        image, is_new = future.result()
                    except Refused as refusal:
                        problems += [_blame(p, one) for p in refusal.problems for one in same]
                        continue
                    if pins := {one.name: image for one in same if one.is_base}:
                        self._pins |= pins
                        ready += self._take_ready(waiting)
                    built += [same[0].label] if is_new else []
                    kept += not is_new
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            self._engine.abandon_builds()
        if waiting:
            self._notes.add(
                f"images that were not built, because their base failed: {len(waiting):,}"
            )
        return Pushes(sorted(built), kept, problems, sorted(self._notes))

    def _take_ready(self, waiting: list[list[Wanted]]) -> list[list[Wanted]]:
        """Remove from `waiting` the images whose bases are all pushed, and return them."""
        ready = [same for same in waiting if self._key(same[0])]
        waiting[:] = [same for same in waiting if not self._key(same[0])]
        return ready

    def _key(self, wanted: Wanted) -> str:
        return image_key(self._options, wanted.digest, wanted.bases, self._pins)

    def _push_unless_locked(self, wanted: Wanted, refresh: bool) -> tuple[str, bool]:
        """Return the image, and whether it was built now."""
        options, key = self._options, self._key(wanted)
        is_done = key in self._done
        if (locked := self._locked.get(key)) and (is_done or not refresh):
            if self._verify and not is_done:
                self._engine.require_in_registry(locked.image, options.lock)
            return locked.image, False
        recipe, dockerfile = wanted.read()
        for image in {one.image for one in references(recipe.dockerfile) if refresh}:
            if not base_named(image, recipe.bases):
                self._pull(image)
        pins = {name: self._pins[name] for name in recipe.bases}
        image = self._engine.push(Build(recipe, pins, dockerfile), options.repository, key, refresh)
        record_push(options.lock, Pushed(key, image, wanted.label))
        self._done.add(key)
        return image, True

    def _pull(self, image: str) -> None:
        if UNKNOWN in image or not self._engine.pull(image):
            shown = image.replace(UNKNOWN, "*")
            self._notes.add(f"{shown} could not be pulled, so the engine's own copy was used")


def _blame(problem: Problem, wanted: Wanted) -> Problem:
    if wanted.is_base:
        return problem._replace(message=f"{problem.message} (the base {wanted.name})")
    return problem._replace(task=wanted.name)
