"""The JSON report. Within a version, fields may be added but never changed."""

from collections.abc import Iterable
from typing import Any

from harbor_publisher.base.diagnostics import Cause, relative
from harbor_publisher.model.changes import Change, Difference
from harbor_publisher.proof.proving import Tally

from .notes import remarks
from .outcome import Outcome

VERSION = 1


def document(
    ok: bool, harbor: str | None, outcomes: Iterable[tuple[Outcome, list[Cause]]], base: str
) -> dict[str, Any]:
    datasets = [_dataset(outcome, found, base) for outcome, found in outcomes]
    return {"version": VERSION, "ok": ok, "harbor": harbor, "datasets": datasets}


def _dataset(outcome: Outcome, found: list[Cause], base: str) -> dict[str, Any]:
    built = sorted(outcome.built)
    of_commands = {
        "grades": outcome.grades and _tally(outcome.grades, "graded"),
        "played": outcome.trials and outcome.trials.run,
        "grade_rewards": outcome.grades and outcome.grades.rewards,
        "trial_rewards": outcome.trials and outcome.trials.rewards,
        "pins": {state: number for state, number in outcome.pins.items() if state} or None,
        "images": outcome.pushes
        and {"built": outcome.pushes.built, "up_to_date": outcome.pushes.kept},
        "folders": outcome.folders,
        "rewards": outcome.rewards,
        "diff": outcome.diff and list(map(_difference, outcome.diff.tasks)),
        "against": (outcome.diff and outcome.diff.commit) or None,
        "versions": outcome.diff and {"from": outcome.diff.old, "to": outcome.diff.new},
    }
    return {
        "name": outcome.name,
        "source": relative(outcome.source, base),
        "output": relative(outcome.output, base),
        "ok": outcome.ok,
        "tasks": outcome.tasks,
        "built": built,
        "up_to_date": outcome.up_to_date,
        "failed": sorted(outcome.failed_tasks),
        "shims": sum(outcome.passed[task].shim for task in built),
        "solve_scripts": sum(outcome.passed[task].answer for task in built),
        "published": outcome.published,
        "changes": [_change(c, base) for c in outcome.changes],
        "trials": outcome.trials and _tally(outcome.trials, "played"),
        "notes": [*outcome.remarks, *_other_notes(outcome)],
        "diagnostics": [_diagnostic(cause, base) for cause in found],
        **{name: value for name, value in of_commands.items() if value is not None},
    }


def _other_notes(outcome: Outcome) -> list[str]:
    notes = [outcome.manifest_note, *outcome.notes]
    if outcome.diff:
        notes += remarks(outcome.diff)
    return [note for note in notes if note]


def _difference(one: Difference) -> dict[str, Any]:
    fields = {"task": one.task, "effect": one.effect, "from": one.old, "to": one.new}
    return fields | {"changed": one.changed} | ({"declared": True} if one.declared else {})


def _change(change: Change, base: str) -> dict[str, Any]:
    fields = change._replace(path=relative(change.path, base))._asdict()
    files = fields.pop("files")
    return fields | ({"files": list(files)} if files else {})


def _tally(tally: Tally, verb: str) -> dict[str, Any]:
    counts = {verb: len(tally.run), "passed": tally.passed, "failed": tally.failed}
    allowed = {"allowed_failures": tally.allowed} if tally.allowed else {}
    return counts | allowed | {f"not_{verb}": tally.not_run}


def _diagnostic(cause: Cause, base: str) -> dict[str, Any]:
    places = [
        {
            "path": relative(p.path, base),
            "line": p.line,
            "task": p.task or None,
            "detail": p.full_detail,
        }
        for p in cause.problems
    ]
    return {
        "severity": cause.severity,
        "code": cause.code,
        "message": cause.message,
        "help": cause.help,
        "places": places,
    }
