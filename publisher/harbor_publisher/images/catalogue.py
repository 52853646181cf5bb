"""A dataset's bases and its images' lock, which can be read with no engine."""

from functools import partial
from typing import NamedTuple

from ..base.problems import Problem
from ..model import keys
from ..model.images import Recipe
from ..options import ImageOptions
from ..source.reader import Reader
from .lock_file import Pushed, read_images_lock
from .recipes import image_key, read_bases
from .references import references


class BaseFacts(NamedTuple):
    """All that a task's plan needs to know of a base."""

    content: str
    """A hash of its recipe and of its parents."""
    pin: str
    """Its pushed image, or "" if the lock has none."""
    ancestors: list[str]
    """Its direct and indirect parents among the bases."""
    references: list[str]
    """The images that its Dockerfile names."""
    problems: tuple[Problem, ...]
    """Problems to report for each task that uses it."""


def bases_of(reader: Reader, options: ImageOptions) -> dict[str, Recipe]:
    return reader.once("bases", partial(read_bases, options, reader.options.all_layers))


def base_facts(reader: Reader, options: ImageOptions) -> dict[str, BaseFacts]:
    """Return the facts of every base, each after its parents."""
    return reader.once("base facts", partial(_read_base_facts, reader, options))


def image_facts(reader: Reader, options: ImageOptions) -> dict[str, str]:
    """Return what a task can depend on: a hash of each base's facts, and each locked image."""
    bases, locked = base_facts(reader, options), _locked(reader, options)
    facts = {f"base:{name}": keys.key_of(base) for name, base in bases.items()}
    return facts | {f"image:{key}": pushed.image for key, pushed in locked.items()}


def _locked(reader: Reader, options: ImageOptions) -> dict[str, Pushed]:
    if not options.repository:
        return {}
    return reader.once("images' lock", partial(read_images_lock, options.lock))


def _read_base_facts(reader: Reader, options: ImageOptions) -> dict[str, BaseFacts]:
    locked = _locked(reader, options)
    bases: dict[str, BaseFacts] = {}
    for name, recipe in bases_of(reader, options).items():
        parents = {parent: bases[parent] for parent in sorted(recipe.bases)}
        pins = {name: parent.pin for name, parent in parents.items()}
        pushed = locked.get(image_key(options, recipe.digest, recipe.bases, pins))
        built_on = [(parent.content, parent.pin) for parent in parents.values()]
        indirect = {one for parent in parents.values() for one in parent.ancestors}
        bases[name] = BaseFacts(
            content=keys.base_content(options.platform, recipe.digest, built_on),
            pin=pushed.image if pushed else "",
            ancestors=sorted({*parents, *indirect}),
            references=[reference.image for reference in references(recipe.dockerfile)],
            problems=recipe.problems,
        )
    return bases
