"""Signs of the settings that a release will need, and that only the user can fill in."""

import re
from collections.abc import Collection, Iterable, Iterator

from ..base.git import GitError, git, items
from ..base.reading import MAX_SCRIPT
from ..images.references import full, references
from ..images.variables import UNKNOWN
from ..model.compose import project_of
from ..model.containers import containers
from ..model.plan import Plan

_OFFICIAL = ("buildpack-deps:", "eclipse-", "mongo-express:", "r-base:")
"""The usual ones of Docker Hub's few official images whose name is more than one word."""


def are_generated(root: str, paths: Collection[str]) -> bool:
    """Tell whether git ignores all of these paths, which need not exist, but not the whole repo."""
    try:
        said = git(root, "check-ignore", "-z", "--stdin", stdin=[*paths, f"{root}/dodo.py"])
    except GitError:  # Nothing is ignored, or there is no repository.
        return False
    return set(items(said)) == set(paths)


def images_of(plan: Plan) -> Iterator[str]:
    """Yield the images that a task's containers run or are built from."""
    for container in containers(plan.entries, plan.config):
        yield from map(full, project_of(plan.entries, container).images)
        if container.image:
            yield full(container.image)
        elif container.dockerfile:
            dockerfile = plan.entries[container.dockerfile].read(MAX_SCRIPT)
            yield from (reference.image for reference in references(dockerfile))


def own_images(root: str, images: Iterable[str]) -> tuple[str, ...]:
    """Return the images that look like the repo's own. A release asks the engine, and is sure."""
    places = ("localhost/", *_registry_of_the_owner(root))

    def looks_own(image: str) -> bool:
        is_several_words = re.match(r"[^/:]*[-_][^/:]*:[^/]*$", image)
        return image.startswith(places) or bool(
            is_several_words and not image.startswith(_OFFICIAL)
        )

    on_a_tag = {image for image in images if "@" not in image and UNKNOWN not in image}
    return tuple(sorted(filter(looks_own, on_a_tag)))


def _registry_of_the_owner(root: str) -> list[str]:
    try:
        url = git(root, "config", "remote.origin.url")
    except GitError:
        return []
    return [f"ghcr.io/{owner.lower()}/" for owner in re.findall(r"github\.com[:/]([^/]+)/", url)]
