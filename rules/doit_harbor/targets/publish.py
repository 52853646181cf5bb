"""`publish:<name>`: the atomic move."""

import os
from collections.abc import Iterator

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import relative
from harbor_publisher.base.problems import raise_any
from harbor_publisher.model.changes import Change

from ..cache.records import save
from ..cache.twins import Twins
from ..run import Share


def move(share: Share) -> dict[str, str]:
    """Returns the output's digest, which is what `result_dep` compares."""
    outcome = share.outcome
    staged = {name: _change(share, name) for name in share.staged & outcome.passed.keys()}
    commit = pipeline.Commit(share.output, outcome.passed, staged, share.root.entries)
    twins = Twins(share.passed(), share.signatures)
    relinked = commit.move(twins)
    share.staged.clear()
    outcome.changes, outcome.published = commit.changes, bool(commit.changes)
    for name, signature in twins.sign_anew(staged.keys() - relinked, relinked):
        if record := share.recall(name):
            save(share.run.store, share.target("stage", name), record._replace(folder=signature))
    removed = [change.entry for change in commit.changes if change.action == "remove"]
    for name in removed:
        share.run.store.remove(share.target("stage", name))
    if removed and share.run.variables.source:
        outcome.notes.append(
            "source= replaces the whole dataset, so what it lacks was removed;"
            " to work on some tasks, use `doit check only=...`"
        )
    commit.stamp()
    return {"digest": commit.digest}


def clean(share: Share, dry_run: bool, base: str) -> Iterator[str]:
    raise_any(share.faults)
    for message, path in pipeline.clean(share.options, dry_run):
        yield message.format(relative(path, base) if path.startswith("/") else path)


def _change(share: Share, name: str) -> Change:
    if name in share.changes:
        return share.changes[name]
    place = share.source.tasks[name].place
    if os.path.lexists(f"{share.output.path}/{name}"):
        return Change("change", name, "an earlier run built it", *place)
    return Change("add", name, "it is not in the output", *place)
