"""A dataset's summary has a few lines at any size, and one line when there was no work."""

import re
from collections import Counter
from collections.abc import Iterator

from harbor_publisher.base.diagnostics import Cause, count, place, printable, relative, some
from harbor_publisher.model.images import NOT_LOCKED, PINNED
from harbor_publisher.pipeline import INSTALL_HINT
from harbor_publisher.proof.proving import Tally

from . import headlines, notes
from .outcome import Outcome

_MOST_PLAYED = 20
_MOST_CHANGES = 50


def summary(
    outcome: Outcome, found: list[Cause], harbor: str | None, base: str, cut_short: bool
) -> Iterator[str]:
    totals = Counter(cause.severity for cause in found)
    tally = " and ".join(count(totals[kind], kind) for kind in ("error", "warning") if totals[kind])
    headline = _headline(outcome, base, cut_short)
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
    if lines and outcome.manifest_note:
        lines.append(outcome.manifest_note)
    lines += outcome.notes
    if not outcome.declares_trials and any(re.search(r"Trials\((?!on=)", c.help) for c in found):
        lines.append('give a new Trials(...) on="release", or every publish waits for trials too')
    for label, verb, proof in (
        ("grades", "graded", outcome.grades),
        ("trials", "played", outcome.trials),
    ):
        if proof and (lines or proof.run or not outcome.ok):
            lines.append(f"{label}: {_counts(proof, verb)}")
            lines += _unearned_rewards(proof)
        elif proof and proof.passed:
            remarks.append(f"{label}: {_counts(proof, verb)}")
    if pins := _pins(outcome.pins):
        (lines if lines else remarks).append(f"images: {pins}")
    if outcome.pushes and outcome.passed:  # Another command has given the headline.
        lines.append(headlines.pushed(outcome.pushes))
    if outcome.trials and outcome.trials.run:
        lines.append(f"played {some(outcome.trials.run, _MOST_PLAYED)}")
    for task, rewards in (outcome.rewards or {}).items():
        lines.append(f"{task}: {', '.join(f'{key} {value}' for key, value in rewards.items())}")
    if outcome.diff and (
        outcome.released or outcome.diff.commit or not (outcome.problems or cut_short)
    ):
        lines += notes.text(outcome.diff, outcome.released and not outcome.headline_of_failure)
    if not outcome.published:
        lines += _pending(outcome, base)
    yield printable("; ".join([f"{outcome.name}: {headline}", *remarks]))
    yield from (printable(f"  {line}") for line in lines)


def _headline(outcome: Outcome, base: str, cut_short: bool) -> str:
    """Choose the first line. A changed output is reported whatever happened after it."""
    if outcome.published:
        return headlines.published(outcome, base)
    if outcome.ok:
        return outcome.headline or headlines.checked(outcome)
    if cut_short and not (outcome.released and outcome.headline_of_failure):
        return "interrupted; finished work is kept"
    return outcome.headline_of_failure or f"failed; {relative(outcome.output, base)} is unchanged"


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


def _counts(tally: Tally, verb: str) -> str:
    """Count the tasks by result. Each task is counted once, so the counts add up."""
    counts = {
        "passed": tally.passed - tally.earlier,
        "passed earlier": tally.earlier,
        "failed": tally.failed,
        "failed earlier (allowed)": len(tally.allowed),
    }
    for why, number in tally.not_run.items():
        by_nop = why == "no solution"
        counts[f"played by nop alone ({why})" if by_nop else f"not {verb} ({why})"] = number
    return ", ".join(f"{number:,} {what}" for what, number in counts.items() if number) or "none"


def _unearned_rewards(tally: Tally) -> Iterator[str]:
    """Name the tasks where an attempt that must fail earned more than 0, the highest first."""
    earned = {
        task: {role: n for role, n in rewards.items() if role != "oracle" and n and n > 0}
        for task, rewards in tally.rewards.items()
    }
    tasks = sorted(filter(earned.get, earned), key=lambda task: (-max(earned[task].values()), task))
    named = [
        f"{task} ({', '.join(f'{role} {n:g}' for role, n in earned[task].items())})"
        for task in tasks[:_MOST_PLAYED]
    ]
    if len(tasks) > _MOST_PLAYED:
        named.append(f"and {len(tasks) - _MOST_PLAYED:,} more; format=json lists them all")
    if named:
        yield f"earned more than 0: {', '.join(named)}"


def _pending(outcome: Outcome, base: str) -> Iterator[str]:
    for action in headlines.PAST_TENSE:
        changes = [change for change in outcome.changes if change.action == action]
        for _, entry, reason, path, line, files in changes[:_MOST_CHANGES]:
            yield f"{action:6} {entry}: {reason} ({place(path, line, base)})"
            if files and files[0] not in reason:
                yield f"{'':6} {', '.join(files)}"
        if len(changes) > _MOST_CHANGES:
            yield f"{action:6} {len(changes) - _MOST_CHANGES:,} more; format=json lists them all"
