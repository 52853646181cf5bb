"""A dataset's summary for people: a few lines at any size, and one when idle."""

from collections import Counter
from collections.abc import Iterator

from harbor_publisher.diagnostics import Cause, count, place, printable, relative
from harbor_publisher.harbor_check import INSTALL_HINT

from ..build import Build, TrialCount

_MOST_NAMES = 5
_MOST_CHANGES = 50
_PAST = {"add": "added", "change": "changed", "remove": "removed"}


def summary(
    build: Build, found: list[Cause], harbor: str | None, base: str, cut_short: bool
) -> Iterator[str]:
    totals = Counter(cause.severity for cause in found)
    tally = " and ".join(count(totals[kind], kind) for kind in ("error", "warning") if totals[kind])
    headline = _headline(build, relative(build.output.path, base), cut_short)
    headline += f" ({tally})" if tally else ""
    checked = f"checked by Harbor {harbor}" if harbor else f"not checked by Harbor: {INSTALL_HINT}"
    published = "publish" in build.reached and build.changes
    lines: list[str] = []
    if build.built or build.failed_tasks or published:
        lines += _work(build)
        lines += [checked] if build.records else []
        lines += filter(None, [build.note])
    elif not harbor and build.records:
        headline += f"; {checked}"
    if trials := build.trials:
        if lines or trials.played or not build.ok:
            lines.append(_trials(trials))
        else:
            headline += f"; {_trials(trials)}"
    if not published:
        lines += _pending(build, base)
    yield printable(f"{build.name}: {headline}")
    yield from (printable(f"  {line}") for line in lines)


def _headline(build: Build, output: str, cut_short: bool) -> str:
    tasks = count(len(build.source.tasks), "task")
    if "publish" in build.reached and build.changes:
        return f"published {tasks} to {output}: {', '.join(_done(build))}"
    if cut_short:
        return "interrupted; finished work is kept"
    if build.changes:
        return f"a publish would make {count(len(build.changes), 'change')} to {output}"
    if not build.ok:
        return f"failed; {output} is unchanged"
    if build.reached & {"publish", "status"}:
        return f"{tasks} up to date in {output}"
    passed = count(len(build.records), "task")
    return f"{passed} {'checked' if build.built else 'up to date'}; nothing was published"


def _done(build: Build) -> Iterator[str]:
    files = build.root.entries if build.root else {}
    actions = Counter(change.action for change in build.changes if change.entry not in files)
    yield from (f"{actions[action]:,} {past}" for action, past in _PAST.items() if actions[action])
    written = [change.entry for change in build.changes if change.entry in files]
    if written:
        yield f"{written[0] if len(written) == 1 else count(len(written), 'file')} written"


def _work(build: Build) -> Iterator[str]:
    names = sorted(build.built)
    some = ", ".join(names[:_MOST_NAMES]) + (", ..." if len(names) > _MOST_NAMES else "")
    failed = f", {len(build.failed_tasks):,} failed" if build.failed_tasks else ""
    kept = len(build.records) - len(names)
    yield f"built {len(names):,}{f' ({some})' if some else ''}, {kept:,} up to date{failed}"
    facts = [build.records[name].built for name in names]
    shims, scripts = sum(fact.shim for fact in facts), sum(fact.answer for fact in facts)
    if names:
        yield f"wrote {count(shims, 'shim')} and {count(scripts, 'solve script')}"


def _trials(trials: TrialCount) -> str:
    parts = [f"{trials.played:,} played", f"{trials.passed:,} passed"]
    parts += [f"{trials.failed:,} failed"] if trials.failed else []
    parts += (f"{number:,} not played ({why})" for why, number in trials.not_played.items())
    return f"trials: {', '.join(parts)}"


def _pending(build: Build, base: str) -> Iterator[str]:
    for action in _PAST:
        changes = [change for change in build.changes if change.action == action]
        for _, entry, reason, path, line in changes[:_MOST_CHANGES]:
            yield f"{action:6} {entry}: {reason} ({place(path, line, base)})"
        if len(changes) > _MOST_CHANGES:
            yield f"{action:6} {len(changes) - _MOST_CHANGES:,} more; format=json lists them all"
