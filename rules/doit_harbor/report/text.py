"""A dataset's summary for people: a few lines at any size, and one when idle."""

from collections import Counter
from collections.abc import Iterator

from harbor_publisher.base.diagnostics import Cause, count, place, printable, relative, some
from harbor_publisher.model.images import NOT_LOCKED, PINNED, Pushes
from harbor_publisher.pipeline import INSTALL_HINT
from harbor_publisher.proof.proving import Tally

from . import notes
from .outcome import Outcome

_MOST_PLAYED = 20
_MOST_CHANGES = 50
_PAST = {"add": "added", "change": "changed", "remove": "removed"}


def summary(
    outcome: Outcome, found: list[Cause], harbor: str | None, base: str, cut_short: bool
) -> Iterator[str]:
    totals = Counter(cause.severity for cause in found)
    tally = " and ".join(count(totals[kind], kind) for kind in ("error", "warning") if totals[kind])
    headline = _headline(outcome, relative(outcome.output, base), cut_short)
    headline += f" ({tally})" if tally else ""
    remarks = list(outcome.remarks)
    checked = f"checked by Harbor {harbor}" if harbor else f"not checked by Harbor: {INSTALL_HINT}"
    lines: list[str] = []
    if outcome.passed and (outcome.built or outcome.failed_tasks or outcome.published):
        lines += [*_work(outcome), checked]
    elif outcome.failed_tasks and outcome.folders is None:
        lines += _work(outcome)
    elif not harbor and (outcome.passed or outcome.folders):
        remarks.append(checked)
    if lines or "_gate" not in outcome.reached or outcome.reached & {"diff", "release"}:
        lines += outcome.notes
    for label, verb, proof in (
        ("grades", "graded", outcome.grades),
        ("trials", "played", outcome.trials),
    ):
        if proof and (lines or proof.run or not outcome.ok):
            lines.append(f"{label}: {_counts(proof, verb)}")
        elif proof and proof.passed:
            remarks.append(f"{label}: {_counts(proof, verb)}")
    if pins := _pins(outcome.pins):
        (lines if lines else remarks).append(f"images: {pins}")
    if outcome.pushes and "_gate" in outcome.reached:
        lines.append(_pushes(outcome.pushes))
    if outcome.trials and outcome.trials.run:
        lines.append(f"played {some(outcome.trials.run, _MOST_PLAYED)}")
    for task, rewards in (outcome.rewards or {}).items():
        lines.append(f"{task}: {', '.join(f'{key} {value}' for key, value in rewards.items())}")
    if outcome.diff and not outcome.problems and not cut_short:
        lines += notes.text(outcome.diff, short="release" in outcome.reached)
    if not outcome.published:
        lines += _pending(outcome, base)
    yield printable("; ".join([f"{outcome.name}: {headline}", *remarks]))
    yield from (printable(f"  {line}") for line in lines)


def _headline(outcome: Outcome, output: str, cut_short: bool) -> str:
    tasks = count(outcome.tasks, "task")
    if outcome.published:
        return f"published {tasks} to {output}: {', '.join(_done(outcome))}"
    if cut_short:
        return "interrupted; finished work is kept"
    if outcome.changes:
        return f"a publish would make {count(len(outcome.changes), 'change')} to {output}"
    if outcome.pushes and "_gate" not in outcome.reached:
        return _pushes(outcome.pushes)
    if outcome.folders is not None:
        return f"{count(len(outcome.folders), 'task')} to preview"
    if not outcome.ok:
        return f"failed; {output} is unchanged"
    if outcome.reached & {"publish", "status"}:
        return f"{tasks} up to date in {output}"
    passed = count(len(outcome.passed), "task")
    if "diff" in outcome.reached:
        return f"{passed} compared"
    for verb, proof in (("graded", outcome.grades), ("proven", outcome.trials)):
        if proof and not proof.passed:
            reasons = [f"{why} ({count(number, 'task')})" for why, number in proof.not_run.items()]
            return f"nothing was {verb}: {', '.join(reasons) or 'there is no task'}"
    if outcome.reached & {"trial", "grade"}:
        return f"no fault in {passed}"
    return f"{passed} {'checked' if outcome.built else 'up to date'}; nothing was published"


def _done(outcome: Outcome) -> Iterator[str]:
    files = outcome.root_files
    actions = Counter(change.action for change in outcome.changes if change.entry not in files)
    yield from (f"{actions[action]:,} {past}" for action, past in _PAST.items() if actions[action])
    written = [change.entry for change in outcome.changes if change.entry in files]
    if written:
        yield f"{written[0] if len(written) == 1 else count(len(written), 'file')} written"


def _work(outcome: Outcome) -> Iterator[str]:
    names = sorted(outcome.built)
    failed = f", {len(outcome.failed_tasks):,} failed" if outcome.failed_tasks else ""
    which = f" ({some(names)})" if names else ""
    yield f"built {len(names):,}{which}, {outcome.up_to_date:,} up to date{failed}"
    facts = [outcome.passed[name] for name in names]
    shims, scripts = sum(fact.shim for fact in facts), sum(fact.answer for fact in facts)
    if shims or scripts:
        yield f"wrote {count(shims, 'shim')} and {count(scripts, 'solve script')}"


def _pins(pins: Counter[str]) -> str:
    names = {PINNED: PINNED, NOT_LOCKED: f"{NOT_LOCKED} (run `doit images`)"}
    states = [*names, *sorted(pins.keys() - names.keys() - {""})]
    said = (f"{pins[s]:,} {names.get(s) or f'not pinned ({s})'}" for s in states if pins[s])
    return ", ".join(said)


def _pushes(pushes: Pushes) -> str:
    which = f" ({some(pushes.built)})" if pushes.built else ""
    return f"built {count(len(pushes.built), 'image')}{which}, {pushes.kept:,} up to date"


def _counts(tally: Tally, verb: str) -> str:
    """Each task is in just one of these, so they add up to the dataset."""
    counts = {
        "passed": tally.passed - tally.earlier,
        "passed earlier": tally.earlier,
        "failed": tally.failed,
    }
    for why, number in tally.not_run.items():
        by_nop = why == "no solution"
        counts[f"played by nop alone ({why})" if by_nop else f"not {verb} ({why})"] = number
    return ", ".join(f"{number:,} {what}" for what, number in counts.items() if number) or "none"


def _pending(outcome: Outcome, base: str) -> Iterator[str]:
    for action in _PAST:
        changes = [change for change in outcome.changes if change.action == action]
        for _, entry, reason, path, line, files in changes[:_MOST_CHANGES]:
            yield f"{action:6} {entry}: {reason} ({place(path, line, base)})"
            if files and files[0] not in reason:
                yield f"{'':6} {', '.join(files)}"
        if len(changes) > _MOST_CHANGES:
            yield f"{action:6} {len(changes) - _MOST_CHANGES:,} more; format=json lists them all"
