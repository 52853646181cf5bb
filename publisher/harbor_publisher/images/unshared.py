"""Images that a release's users could not get, or that could be others on their machines."""

import json
from collections.abc import Callable, Iterator, Mapping

from ..base.problems import Problem
from ..model.images import LOCAL_BASE, NOT_LOCKED
from ..model.summary import Summary

_PIN_A_SERVICE = (
    "give the service `build:` and a Dockerfile whose FROM names the base without a variable,"
    " since only a Dockerfile gets the base's digest"
)


def unpinned_images(summaries: Mapping[str, Summary]) -> Iterator[Problem]:
    """Find the tasks that `Images` is to pin, and has not."""
    for id, summary in summaries.items():
        if summary.images and summary.images.state == NOT_LOCKED:
            message = "the task's image is not in the images' lock, so it could drift"
            yield Problem("unpinned", "", message, task=id)
        elif summary.images and summary.images.state == LOCAL_BASE:
            names = ", ".join(summary.images.local)
            message = f"the published task would name a base that only this machine has: {names}"
            yield Problem("local-base", "", message, task=id, help=_PIN_A_SERVICE)


def unshared_images(
    summaries: Mapping[str, Summary], is_only_here: Callable[[str], bool]
) -> Iterator[Problem]:
    """Find the tasks that name an undeclared image which was built on this machine."""
    tags = {tag for summary in summaries.values() for tag in summary.image_tags}
    only_here = set(filter(is_only_here, tags))
    for id, summary in summaries.items():
        for tag in only_here.intersection(summary.image_tags):
            message = f"only this machine has the image {tag}, so no user could get it"
            help = (
                'declare it with images=Images("ghcr.io/my-org/my-bench",'
                f' bases=[Base({json.dumps(tag)}, "path/to/Dockerfile")]), and run `doit images`'
            )
            yield Problem("local-image", "", message, task=id, help=help)
