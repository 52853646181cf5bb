"""A diff for people: one line for each cause, and release notes that are short at any size."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from harbor_publisher.base.diagnostics import count, printable, some
from harbor_publisher.model.changes import Diff, Difference

_EFFECTS = {
    "rerun": "Rerun: old results do not hold",
    "regrade": "Regrade: old work can be graded again",
    "reuse": "Reuse: old results hold",
    "added": "Added",
    "removed": "Removed",
}
_MOST_GROUPS = 10


def text(diff: Diff, short: bool) -> Iterator[str]:
    yield f"{'released ' if short else ''}{_headline(diff)}"
    for effect in _EFFECTS:
        tasks = [task for task in diff.tasks if task.effect == effect]
        lines = _groups(tasks, str, short)
        yield from (f"{effect:7} {line}" for line in lines)
    if diff.note:
        yield diff.note


def markdown(name: str, diff: Diff) -> Iterator[str]:
    yield from (f"## {_code(name)} {_code(diff.new) if diff.new else ''}".rstrip(), "")
    yield from (_headline(diff, _code), "")
    if diff.note:
        yield from (f"Note: {diff.note}.", "")
    for effect, title in _EFFECTS.items():
        if tasks := [task for task in diff.tasks if task.effect == effect]:
            yield from (f"### {title}", "")
            yield from (f"- {line}" for line in _groups(tasks, _code, short=True))
            yield ""


def _headline(diff: Diff, show: Callable[[str], str] = str) -> str:
    totals = Counter(task.effect for task in diff.tasks)
    said = ", ".join(f"{totals[effect]:,} {effect}" for effect in _EFFECTS if totals[effect])
    said = said or ("no task changed" if diff.old != diff.new else "no change")
    versions = _versions(diff.old, diff.new, show)
    return f"{versions}: {said}" if versions else said


def _groups(tasks: list[Difference], show: Callable[[str], str], short: bool) -> Iterator[str]:
    """Tasks in which the same things changed share a line, the largest group first."""
    groups: dict[tuple[bool, tuple[str, ...]], list[Difference]] = {}
    for task in tasks:
        groups.setdefault((task.declared, tuple(task.changed)), []).append(task)
    ranked = sorted(groups.values(), key=lambda same: (not same[0].declared, -len(same)))
    shown = ranked[:_MOST_GROUPS] if short else ranked
    for same in shown:
        first = same[0]
        line = f"{show(first.task)} {_versions(first.old, first.new, show)}".rstrip()
        if len(same) > 1:
            line = f"{count(len(same), 'task')} ({some([show(task.task) for task in same])})"
        if names := [show(name) for name in first.changed]:
            line += f": {some(names) if short else ', '.join(names)}"
        yield f"{line} (the author declared it a reuse)" if first.declared else line
    if rest := sum(map(len, ranked[len(shown) :])):
        yield f"{count(rest, 'more task')}, with other changes"


def _versions(old: str | None, new: str | None, show: Callable[[str], str]) -> str:
    return " -> ".join(show(version) for version in dict.fromkeys([old, new]) if version)


def _code(text: str) -> str:
    """A code span that nothing in `text` can end."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if "`" in text else ""
    return f"{fence}{space}{printable(text)}{space}{fence}"
