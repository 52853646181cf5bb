"""The tags that a task's containers are built from, which may name another image tomorrow."""

import re
from collections.abc import Iterator

from ..base.reading import MIB
from ..model.containers import Container, containers
from ..model.entries import is_file
from ..model.plan import Plan
from .compose import builds, pulled_images
from .references import base_named, full, references
from .variables import UNKNOWN


def image_tags(plan: Plan) -> tuple[str, ...]:
    """List them without the images that a digest pins, and without the dataset's own bases."""
    images = set(plan.images_of_bases)
    for container in containers(plan.entries, plan.config):
        images.update(_images_of(plan, container))
    own = plan.images.bases if plan.images else []
    tags = (image for image in images if not {"@", "$", UNKNOWN} & set(image))
    return tuple(sorted(tag for tag in tags if not base_named(tag, own)))


def platforms_in(text: bytes) -> set[str]:
    """Find what a Dockerfile or a compose file may ask for as a platform. It errs towards more."""
    return {found.decode() for found in re.findall(rb"platforms?\W+([\w/]*)", text)}


def platforms_of(plan: Plan) -> set[str]:
    found: set[str] = set()
    for container in containers(plan.entries, plan.config):
        for path in (container.compose, *_dockerfiles(plan, container)):
            if is_file(plan.entries, path):
                found |= platforms_in(plan.entries[path].head(MIB))
    return found


def _images_of(plan: Plan, container: Container) -> Iterator[str]:
    if container.image:
        yield full(container.image)
    if container.compose:
        yield from map(full, pulled_images(plan.entries[container.compose]))
    for path in _dockerfiles(plan, container):
        if is_file(plan.entries, path):
            yield from (one.image for one in references(plan.entries[path].head(MIB)))


def _dockerfiles(plan: Plan, container: Container) -> Iterator[str]:
    yield container.built_dockerfile
    if container.compose:
        yield from (path for _, path in builds(plan.entries[container.compose], container.folder))
