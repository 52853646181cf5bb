"""`publish:<name>`: the atomic move."""

import os
from collections.abc import Iterator

from harbor_publisher import pipeline
from harbor_publisher.base.diagnostics import relative

from ..cache.records import save
from ..cache.twins import Twins
from ..handed import Gated
from ..history import open_trials, use_trials
from ..run import DatasetRun


def move(dataset: DatasetRun, gated: Gated) -> dict[str, str]:
    """Returns the output's digest, which is what `result_dep` compares."""
    assert gated.root
    outcome, store = dataset.outcome, dataset.run.store
    if "_play" not in dataset.values:
        _tell_of_trials(dataset, gated)
    staged = {id: task.change for id, task in gated.tasks.items() if task.change}
    commit = pipeline.Commit(dataset.output, gated.checked.summaries, staged, gated.root.entries)
    twins = Twins(gated.checked, lambda id: gated.tasks[id].signature)
    relinked = commit.move(twins)
    outcome.changes, outcome.published = commit.changes, bool(commit.changes)
    for id, signature in twins.sign_anew(staged.keys() - relinked, relinked):
        if record := dataset.recall(id):
            save(store, dataset.target("stage", id), record._replace(folder=signature))
    removed = [change.entry for change in commit.changes if change.action == "remove"]
    for id in removed:
        store.remove(dataset.target("stage", id))
    if removed and dataset.run.variables.source:
        outcome.notes.append(
            "source= replaces the whole dataset, so what it lacks was removed;"
            " to work on some tasks, use `doit check only=...`"
        )
    commit.stamp()
    return {"digest": commit.digest}


def clean(dataset: DatasetRun, dry_run: bool) -> Iterator[str]:
    for message, path in pipeline.clean(dataset.options, dry_run):
        yield message.format(relative(path, os.getcwd()) if path.startswith("/") else path)


def _tell_of_trials(dataset: DatasetRun, gated: Gated) -> None:
    """This run has played nothing, but what it publishes may be known to be flaky."""
    run = dataset.run
    if (trials := dataset.declared.trials) and not dataset.wants("_play"):
        dataset.outcome.remarks.append(f"trials were not played (on={trials.on!r})")
    if run.passes or run.verdicts("trial").ledger.has_failures():
        proof, warnings = open_trials(dataset, gated.checked)
        use_trials(dataset, proof)
        dataset.warn_or_fail([*warnings, *proof.flaky()])
