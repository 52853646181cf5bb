"""This tells the user which images of a dataset are not pinned, and how to pin them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..base.diagnostics import some
from ..model.images import COMPOSE_TAG, OWN_IMAGE, VERIFIER_TAG
from ..model.summary import Summary

_NOTES = {
    OWN_IMAGE: "a docker_image floats on a tag ({}): add its @sha256 digest, or remove it",
    COMPOSE_TAG: "a compose file's image floats on a tag ({}): add its @sha256 digest there",
    VERIFIER_TAG: "a verifier's base floats on a tag ({}): set Images(verifiers=True) to pin it",
}


def floating_notes(summaries: Iterable[Summary]) -> Iterator[str]:
    """Yield nothing if Images has no repository, since no task is pinned then."""
    by_state = defaultdict(set)
    for summary in summaries:
        if summary.images and summary.images.state:
            for image, state in summary.images.floating.items():
                by_state[state].add(image)
    for state, note in _NOTES.items():
        if images := by_state[state]:
            yield note.format(some(sorted(images)))
