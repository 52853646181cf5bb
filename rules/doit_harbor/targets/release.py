"""`diff:<name>` says what a release would change, and `release:<name>` records it in the lock."""

import os

from harbor_publisher import pipeline
from harbor_publisher.base.reading import lookup

from ..run import Share


def diff(share: Share) -> None:
    release, manifest = share.root.release, share.root.manifest
    if against := share.run.variables.against:
        written = lookup(manifest.data, "dataset", "version") if manifest else None
        version = release.version if release else written
        other = os.path.join(share.options.base, against)
        share.outcome.diff = pipeline.diff_against(
            other, share.outcome.passed, share.folder, version
        )
    elif release:
        share.outcome.diff = release.diff
    else:
        share.outcome.notes.append("it has no lock, so it was not compared")


def record(share: Share) -> None:
    if release := share.root.release:
        release.record(share.options.lock)
        share.outcome.diff = release.diff
    else:
        share.outcome.notes.append("it has no lock, so it was only published")
