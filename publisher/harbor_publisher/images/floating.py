"""Notes on which images of a dataset are not pinned, and how to pin them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..base.diagnostics import some
from ..model.images import COMPOSE_BUILDS, COMPOSE_TAG, OWN_IMAGE, VERIFIER_TAG
from ..model.summary import Summary

_NOTES = {
    OWN_IMAGE: "a docker_image floats on a tag ({}): add its @sha256 digest, or remove it",
    COMPOSE_TAG: "a compose file's image floats on a tag ({}): add its @sha256 digest there",
    VERIFIER_TAG: "a verifier's base floats on a tag ({}): set Images(verifiers=True) to pin it",
    COMPOSE_BUILDS: (
        "a compose file builds an image, or sets main's, in these tasks ({}): to pin them, leave"
        " main's image to Harbor, and name every other service's by its @sha256 digest"
    ),
}


def floating_notes(summaries: Mapping[str, Summary]) -> Iterator[str]:
    """Yield nothing if Images has no repository, since no task is pinned then."""
    by_state = defaultdict(set)
    for id, summary in summaries.items():
        if summary.images and summary.images.state:
            for image, state in summary.images.floating.items():
                by_state[state].add(image)
            if summary.images.state == COMPOSE_BUILDS:
                by_state[COMPOSE_BUILDS].add(id)
    for state, note in _NOTES.items():
        if names := by_state[state]:
            yield note.format(some(sorted(names)))
