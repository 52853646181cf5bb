"""`_gate:<name>`: every task has passed, and so has the dataset as a whole."""

from harbor_publisher import pipeline
from harbor_publisher.base.problems import Refused, collecting, raise_any
from harbor_publisher.model.entries import key_of, sha256_of
from harbor_publisher.model.layout import MANIFEST

from ..cache.records import KEY, save
from ..run import Share

_MANIFESTS_KEPT = 50


def judge(share: Share) -> None:
    outcome = share.outcome
    if "_source" not in outcome.reached:
        raise Refused()
    problems = list(share.source.problems)
    for task_id, built in list(outcome.passed.items()):
        if found := share.validation.problems(task_id, built.fields_digest):
            problems += found
            outcome.failed_tasks.add(task_id)
            del outcome.passed[task_id]
    outcome.built = [task_id for task_id in outcome.built if task_id in outcome.passed]
    narrowed = bool(share.run.variables.only)
    with collecting(problems):
        if not narrowed:
            share.root = pipeline.judge_dataset(
                share.source, outcome.passed, share.freshness.reader
            )
            _check_manifest(share)
    if problems or len(outcome.passed) < len(share.source.tasks):
        raise Refused(*problems)
    if not narrowed:
        share.warn([*share.root.warnings, *share.namesakes()])
        outcome.notes += [share.root.note] if share.root.note else []
        outcome.root_files = set(share.root.entries)
    raise_any(outcome.warnings if outcome.strict else [])


def _check_manifest(share: Share) -> None:
    run, target = share.run, share.target("_gate")
    if entry := share.root.entries.get(MANIFEST):
        key = key_of(run.installed, sha256_of(entry))
        passed = run.store.get(target, KEY) or []
        if run.forced or key not in passed:
            pipeline.check_manifest(run.harbor(), share.root)
            save(run.store, target, [key, *passed][:_MANIFESTS_KEPT])
