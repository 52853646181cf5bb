"""The tags that a task's containers are built from, which may name another image tomorrow."""

import re
from collections.abc import Iterator

from ..base.reading import MIB
from ..model.compose import project_of
from ..model.containers import Container, containers
from ..model.entries import is_file
from ..model.plan import Plan
from .context import dockerfile_of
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
        builds = project_of(plan.entries, container).builds
        for path in (container.compose, *(build.dockerfile for build in builds)):
            if is_file(plan.entries, path):
                found |= platforms_in(plan.entries[path].head(MIB))
    return found


def _images_of(plan: Plan, container: Container) -> Iterator[str]:
    if container.image:
        yield full(container.image)
    project = project_of(plan.entries, container)
    yield from (full(str(image)) for image in project.images)
    for build in project.builds:
        yield from (one.image for one in references(dockerfile_of(plan.entries, build)))
