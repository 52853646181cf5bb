"""This reads a dataset's bases and its images' lock, which needs no engine."""

import json
from functools import partial
from typing import NamedTuple

from ..base.problems import Problem
from ..model import keys
from ..model.images import Recipe
from ..options import ImageOptions
from ..source.reader import Reader
from .lock_file import read_images_lock
from .recipes import image_key, read_bases
from .references import references


class BaseFacts(NamedTuple):
    """This is all that a task's plan needs to know of a base."""

    content: str
    """A hash of its recipe and of its parents."""
    pin: str
    """Its pushed image, or "" if the lock has none."""
    ancestors: list[str]
    """Its direct and indirect parents among the bases."""
    references: list[str]
    """The images that its Dockerfile names."""
    problems: list[Problem]
    """These are reported for each task that uses it."""

    @classmethod
    def of(cls, fact: str) -> "BaseFacts":
        *fields, problems = json.loads(fact)
        return cls._make([*fields, list(map(Problem._make, problems))])


def bases_of(reader: Reader, options: ImageOptions) -> dict[str, Recipe]:
    return reader.once("bases", partial(read_bases, options))


def image_facts(reader: Reader, options: ImageOptions) -> dict[str, str]:
    """Return what `add_images` reads: `base:<name>`, and `image:<key>` for each locked image."""
    locked = read_images_lock(options.lock) if options.repository else {}
    bases: dict[str, BaseFacts] = {}
    for name, recipe in bases_of(reader, options).items():
        pins = {parent: bases[parent].pin for parent in recipe.bases}
        pushed = locked.get(image_key(options, recipe.digest, recipe.bases, pins))
        parents = [(bases[base].content, bases[base].pin) for base in sorted(recipe.bases)]
        content = keys.base_content(options.platform, recipe.digest, parents)
        ancestors = sorted({one for base in recipe.bases for one in (base, *bases[base].ancestors)})
        named = [reference.image for reference in references(recipe.dockerfile)]
        pin = pushed.image if pushed else ""
        bases[name] = BaseFacts(content, pin, ancestors, named, list(recipe.problems))
    facts = {f"base:{name}": json.dumps(base) for name, base in bases.items()}
    return facts | {f"image:{key}": pushed.image for key, pushed in locked.items()}


def base_facts(reader: Reader, options: ImageOptions) -> dict[str, BaseFacts]:
    """Return the facts of every base, each after its parents."""
    return {name: BaseFacts.of(reader.facts[f"base:{name}"]) for name in bases_of(reader, options)}
