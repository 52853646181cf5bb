"""`_gate:<name>`: every task has passed, and so has the dataset as a whole."""

import os
from collections import Counter

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Refused, collecting
from harbor_publisher.model import keys
from harbor_publisher.model.entries import sha256_of
from harbor_publisher.model.layout import MANIFEST
from harbor_publisher.pipeline import Checked, Root

from ..cache.records import KEY, save
from ..handed import Gated, Opened, Staged
from ..requirements import namesakes, unused_bases, version_clashes
from ..run import DatasetRun

_MANIFESTS_KEPT = 50


def judge(dataset: DatasetRun, opened: Opened | None, tasks: dict[str, Staged] | None) -> Gated:
    if not opened:
        raise Refused()
    source, tasks, outcome = opened.found.part, tasks or {}, dataset.outcome
    built = {id: staged.summary for id, staged in tasks.items()}
    reader = opened.freshness.reader
    summaries, root, problems, _ = pipeline.judge_dataset(source, built, reader, opened.validation)
    for id in built.keys() - summaries.keys():
        outcome.fail(id)
    _use_verdicts(dataset, tasks, whole=len(tasks) == len(opened.found.whole.tasks))
    if root:
        problems += version_clashes(dataset, source, summaries)
        with collecting(problems):
            _check_manifest(dataset, root)
    if problems or len(summaries) < len(source.tasks):
        raise Refused(*problems)

    warnings = [warning for staged in tasks.values() for warning in staged.warnings]
    if root:
        warnings += [*root.warnings, *namesakes(dataset), *unused_bases(dataset, summaries)]
        outcome.notes += filter(None, [root.note])
        outcome.root_files = set(root.entries)
    outcome.pins = Counter(task.images.state for task in summaries.values() if task.images)
    dataset.warn_or_fail(warnings)

    def folder(id: str) -> str:
        """A publish earlier in the run may have moved it from the stage."""
        staged = f"{dataset.output.stage}/{id}"
        is_staged = tasks[id].change and os.path.lexists(staged)
        return staged if is_staged else f"{dataset.output.path}/{id}"

    def is_intact(id: str) -> bool:
        digest, signature = summaries[id].digest, tasks[id].signature
        return bool(opened.freshness.built_folder(digest, signature, folder(id)))

    checked = Checked(source, reader, summaries, folder, is_intact)
    return Gated(checked, tasks, opened.found.whole, root)


def explain(dataset: DatasetRun) -> str | None:
    return dataset.inspection.first_stale()


def _use_verdicts(dataset: DatasetRun, tasks: dict[str, Staged], whole: bool) -> None:
    if dataset.run.has_read("check"):
        keys = {key for staged in tasks.values() for key in staged.verdicts}
        dataset.run.verdicts("check").use(dataset.target("check"), keys, whole)


def _check_manifest(dataset: DatasetRun, root: Root) -> None:
    run, target = dataset.run, dataset.target("_gate")
    if entry := root.entries.get(MANIFEST):
        key = keys.harbor_check(run.installed, sha256_of(entry))
        passed = run.store.get(target, KEY) or []
        if run.command.forced or key not in passed:
            passed = [other for other in passed if other != key]
            save(run.store, target, passed)  # If it fails now, its older pass must not count.
            pipeline.check_manifest(run.harbor(), root)
            save(run.store, target, [key, *passed][:_MANIFESTS_KEPT])
