"""A diff is shown to people as lines of text, or as release notes in Markdown."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from harbor_publisher.base.diagnostics import count, printable, some
from harbor_publisher.model.changes import Diff, Difference

_TITLES = {
    "rerun": "Rerun: old results do not hold",
    "regrade": "Regrade: old work can be graded again",
    "reuse": "Reuse: old results hold",
    "added": "Added",
    "removed": "Removed",
}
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
    for effect in _TITLES:
        yield from (f"{effect:7} {_line(same, str)}" for same in _groups(diff, effect))
    if diff.files:
        yield files_note(diff)
    if diff.commit:
        yield f"compared with commit {diff.commit}"
    if diff.note:
        yield diff.note


def files_note(diff: Diff) -> str:
    return f"the dataset's own files differ: {', '.join(diff.files)}" if diff.files else ""


def markdown(name: str, diff: Diff) -> Iterator[str]:
    """Yield the notes, which tell a benchmark's users what to run again."""
    title = _code(diff.title or name)
    yield from (f"## {title} {_code(diff.new) if diff.new else ''}".rstrip(), "")
    yield from (_headline(diff, _code), "")
    if diff.commit:
        yield from (f"Compared with commit {_code(diff.commit)}.", "")
    if diff.files:
        yield from (f"The dataset's own files differ: {', '.join(map(_code, diff.files))}.", "")
    if diff.note:
        yield from (f"Note: {diff.note}.", "")
    if diff.not_played:
        not_played, total = diff.not_played
        yield from (f"Tasks whose solution no trial has played: {not_played:,} of {total:,}.", "")
    for effect, heading in _TITLES.items():
        if groups := _groups(diff, effect):
            yield from (f"### {heading}", "")
            for same in groups:
                lines = [same] if len(same) >= _SUMMED_UP_FROM else [[task] for task in same]
                yield from (f"- {_line(tasks, _code)}" for tasks in lines)
            yield ""
    if diff.old and diff.tasks and not diff.commit:
        yield from _HOW_TO_UPDATE.split("\n")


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


def _line(same: list[Difference], show: Show) -> str:
    first, ids = same[0], [show(task.task) for task in same]
    if len(same) == 1:
        line = ids[0]
    else:
        names = some(ids) if len(same) >= _SUMMED_UP_FROM else ", ".join(ids)
        line = f"{count(len(same), 'task')} ({names})"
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
