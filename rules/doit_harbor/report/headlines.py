"""Each command sums up its result in one of these headlines."""

from collections import Counter

from harbor_publisher.base.diagnostics import count, relative, some
from harbor_publisher.model.changes import Change
from harbor_publisher.model.images import Pushes
from harbor_publisher.proof.proving import Tally

from .outcome import Outcome

PAST_TENSE = {"add": "added", "change": "changed", "remove": "removed"}


def published(outcome: Outcome, base: str) -> str:
    files = outcome.root_files
    actions = Counter(change.action for change in outcome.changes if change.entry not in files)
    done = [f"{actions[action]:,} {past}" for action, past in PAST_TENSE.items() if actions[action]]
    if written := [change.entry for change in outcome.changes if change.entry in files]:
        done.append(f"{written[0] if len(written) == 1 else count(len(written), 'file')} written")
    output = relative(outcome.output, base)
    return f"published {count(outcome.tasks, 'task')} to {output}: {', '.join(done)}"


def output_is_current(outcome: Outcome, base: str) -> str:
    return f"{count(outcome.tasks, 'task')} up to date in {relative(outcome.output, base)}"


def pending(outcome: Outcome, changes: list[Change], base: str) -> str:
    output = relative(outcome.output, base)
    return f"a publish would make {count(len(changes), 'change')} to {output}"


def checked(outcome: Outcome) -> str:
    state = "checked" if outcome.built else "up to date"
    return f"{count(len(outcome.passed), 'task')} {state}; nothing was published"


def proven(outcome: Outcome, tally: Tally | None, verb: str) -> str:
    if tally and not tally.passed:
        reasons = [f"{why} ({count(number, 'task')})" for why, number in tally.not_run.items()]
        return f"nothing was {verb}: {', '.join(reasons) or 'there is no task'}"
    return no_fault(outcome)


def no_fault(outcome: Outcome) -> str:
    return f"no fault in {count(len(outcome.passed), 'task')}"


def pushed(pushes: Pushes) -> str:
    which = f" ({some(pushes.built)})" if pushes.built else ""
    return f"built {count(len(pushes.built), 'image')}{which}, {pushes.kept:,} up to date"
