"""The tags that a task's containers are built from, which may name another image tomorrow."""

from ..base.reading import MIB
from ..model.containers import containers
from ..model.plan import Plan
from .references import base_named, full, references
from .variables import UNKNOWN


def image_tags(plan: Plan) -> tuple[str, ...]:
    """List them without the images that a digest pins, and without the dataset's own bases."""
    images = set()
    for container in containers(plan.entries, plan.config):
        if container.image:
            images.add(full(container.image))
        elif container.dockerfile:
            dockerfile = plan.entries[container.dockerfile].head(MIB)
            images.update(reference.image for reference in references(dockerfile))
    own = plan.images.bases if plan.images else []
    tags = (image for image in images if "@" not in image and UNKNOWN not in image)
    return tuple(sorted(tag for tag in tags if not base_named(tag, own)))
