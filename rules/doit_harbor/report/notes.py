"""A diff is shown to people as lines of text, or as release notes in Markdown."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from harbor_publisher.base.diagnostics import count, printable, some
from harbor_publisher.model.changes import Diff, Difference, Proven

_TITLES = {
    "rerun": "Rerun: old results do not hold",
    "regrade": "Regrade: old work can be graded again",
    "reuse": "Reuse: old results hold",
    "added": "Added",
    "removed": "Removed",
}
MOST_CHARACTERS = 125_000
"""GitHub's limit on the notes of a release."""
_AROUND_A_LIST = 120
"""Room for a list's heading, and for the line that ends a list which was cut."""
_MOST_NAMED = 50
_SUMMED_UP_FROM = 1_000
"""So many tasks with one cause and the same versions are counted, and not named one by one."""
_HOW_TO_UPDATE = """### Updating your results

Run your agent as before, and add `--diff` for every earlier job, not only the last: a job holds
only the trials that it ran, and none that it reused.

```sh
harbor run -p DATASET -a AGENT -m MODEL --diff jobs/FIRST --diff jobs/SECOND
```
"""

Show = Callable[[str], str]


def text(diff: Diff, released: bool) -> Iterator[str]:
    """Yield one line for all tasks that have the same cause and the same versions."""
    yield f"{'released ' if released else ''}{_headline(diff, str)}"
    diff = diff._replace(
        tasks=[one._replace(changed=one.files or one.changed) for one in diff.tasks]
    )
    for effect in _TITLES:
        yield from (f"{effect:7} {_short_line(same)}" for same in _groups(diff, effect))
    yield from remarks(diff)
    if diff.commit:
        yield f"compared with commit {diff.commit}"


def remarks(diff: Diff, show: Show = str) -> Iterator[str]:
    """Yield what else a reader must know, a sentence each."""
    if diff.proven:
        yield trials_note(diff.proven, show)
    if diff.files:
        yield f"the dataset's own files differ: {', '.join(map(show, diff.files))}"
    if diff.tags:
        yield f"versions do not follow these image tags: {_named(diff.tags, show)}"
    if diff.local_bases and diff.proven:
        yield f"users must build these bases themselves: {_named(diff.local_bases, show)}"
    if diff.nameless:
        yield f"Harbor reruns every task that has no name, changed or not: {diff.nameless:,} here"
    if diff.note:
        yield diff.note


def trials_note(proven: Proven, show: Show = str) -> str:
    note = f"{count(proven.passed, 'task')} passed trials, {proven.not_played:,} not played"
    if proven.failed:
        note += f", {len(proven.failed):,} failed: {_named(proven.failed, show)}"
    if proven.excused:
        note += f"; allowed to be flaky, or to pay for no work: {_named(proven.excused, show)}"
    return note


def _named(names: Sequence[str], show: Show) -> str:
    return some([show(name) for name in names], _MOST_NAMED)


def markdown(name: str, diff: Diff, room: int = MOST_CHARACTERS) -> Iterator[str]:
    """Yield the notes, which tell a benchmark's users what to run again, in `room` characters."""
    title = f"## {_code(diff.title or name)} {_code(diff.new) if diff.new else ''}"
    start = [title.rstrip(), "", _headline(diff, _code), ""]
    if diff.commit:
        start += [f"Compared with commit {_code(diff.commit)}.", ""]
    for remark in remarks(diff, _code):
        start += [f"{remark[0].upper()}{remark[1:]}.", ""]
    end = _HOW_TO_UPDATE.split("\n") if diff.old and diff.tasks and not diff.commit else []
    room -= sum(len(line) + 1 for line in (*start, *end)) + _AROUND_A_LIST * len(_TITLES)
    yield from start
    for effect, heading in _TITLES.items():
        if lines := list(_listed(diff, effect)):
            fitting = sum(size <= room for size in accumulate(len(line) + 1 for line in lines))
            room -= sum(len(line) + 1 for line in lines[:fitting])
            if more := len(lines) - fitting:
                lines[fitting:] = [f"- {more:,} more lines do not fit; the lock has every version"]
            yield from (f"### {heading}", "", *lines, "")
    yield from end


def _listed(diff: Diff, effect: str) -> Iterator[str]:
    for same in _groups(diff, effect):
        lines = [same] if len(same) >= _SUMMED_UP_FROM else [[task] for task in same]
        yield from (f"- {_line(tasks, _code)}" for tasks in lines)


def _headline(diff: Diff, show: Show) -> str:
    totals = Counter(task.effect for task in diff.tasks)
    said = ", ".join(f"{totals[effect]:,} {effect}" for effect in _TITLES if totals[effect])
    said = said or ("no task changed" if diff.old != diff.new or diff.files else "no change")
    versions = _versions(diff.old, diff.new, show)
    return f"{versions}: {said}" if versions else said


def _groups(diff: Diff, effect: str) -> list[list[Difference]]:
    """Group the tasks that differ alike. Declared reuses come first, then the largest group."""
    groups: dict[object, list[Difference]] = {}
    for task in diff.tasks:
        if task.effect == effect:
            groups.setdefault((task.declared, task.old, task.new, *task.changed), []).append(task)
    return sorted(groups.values(), key=lambda same: (not same[0].declared, -len(same)))


def _short_line(same: list[Difference]) -> str:
    """Put what many tasks have in common first, and name at most five tasks and five files."""
    cause = some(same[0].changed)
    if len(same) == 1 or not cause:
        return _line([task._replace(changed=[cause] if cause else []) for task in same], str)
    return f"{cause} in {_line([task._replace(changed=[]) for task in same], str)}"


def _line(same: list[Difference], show: Show) -> str:
    first, ids = same[0], [show(task.task) for task in same]
    line = ids[0] if len(same) == 1 else f"{count(len(same), 'task')} ({some(ids)})"
    if versions := _versions(first.old, first.new, show):
        line += f" {versions}"
    if first.changed:
        line += f": {', '.join(map(show, first.changed))}"
    if first.declared:
        what = "it" if first.effect == "reuse" else "a part of it"
        line += f" (the author declared {what} a reuse)"
    return line


def _versions(old: str | None, new: str | None, show: Show) -> str:
    return " -> ".join(show(version) for version in dict.fromkeys([old, new]) if version)


def _code(text: str) -> str:
    """Make a code span that nothing in `text` can end."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if "`" in text else ""
    return f"{fence}{space}{printable(text)}{space}{fence}"
