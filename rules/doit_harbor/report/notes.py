"""A diff for people: each task on a line, or release notes that are short at any size."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from harbor_publisher.base.diagnostics import count, printable
from harbor_publisher.model.changes import Diff, Difference

_EFFECTS = {
    "rerun": "Rerun: old results do not hold",
    "regrade": "Regrade: old work can be graded again",
    "reuse": "Reuse: old results hold",
    "added": "Added",
    "removed": "Removed",
}
_MOST_GROUPS, _MOST_NAMES = 10, 5


def text(diff: Diff, short: bool) -> Iterator[str]:
    yield f"{'released ' if short else ''}{_headline(diff)}"
    for effect in _EFFECTS:
        tasks = [task for task in diff.tasks if task.effect == effect]
        lines = _groups(tasks, str) if short else map(_one, tasks)
        yield from (f"{effect:7} {line}" for line in lines)


def markdown(name: str, diff: Diff) -> Iterator[str]:
    yield from (f"## {_code(name)} {_code(diff.new) if diff.new else ''}".rstrip(), "")
    yield from (_headline(diff, _code), "")
    for effect, title in _EFFECTS.items():
        if tasks := [task for task in diff.tasks if task.effect == effect]:
            yield from (f"### {title}", "")
            yield from (f"- {line}" for line in _groups(tasks, _code))
            yield ""


def _headline(diff: Diff, show: Callable[[str], str] = str) -> str:
    totals = Counter(task.effect for task in diff.tasks)
    said = ", ".join(f"{totals[effect]:,} {effect}" for effect in _EFFECTS if totals[effect])
    said = said or ("no task changed" if diff.old != diff.new else "no change")
    versions = _versions(diff.old, diff.new, show)
    return f"{versions}: {said}" if versions else said


def _one(task: Difference, show: Callable[[str], str] = str) -> str:
    line = f"{show(task.task)} {_versions(task.old, task.new, show)}".rstrip()
    return f"{line}: {', '.join(map(show, task.changed))}" if task.changed else line


def _groups(tasks: list[Difference], show: Callable[[str], str]) -> Iterator[str]:
    """Tasks in which the same things changed share a line, the largest group first."""
    groups: dict[tuple[str, ...], list[Difference]] = {}
    for task in tasks:
        groups.setdefault(tuple(task.changed), []).append(task)
    ranked = sorted(groups.items(), key=lambda item: -len(item[1]))
    for changed, same in ranked[:_MOST_GROUPS]:
        if len(same) == 1:
            line = _one(same[0]._replace(changed=[]), show)
        else:
            line = f"{count(len(same), 'task')} ({_some([task.task for task in same], show)})"
        yield f"{line}: {_some(list(changed), show)}" if changed else line
    if rest := sum(len(same) for _, same in ranked[_MOST_GROUPS:]):
        yield f"{count(rest, 'more task')}, with other changes"


def _some(names: list[str], show: Callable[[str], str]) -> str:
    return ", ".join([*map(show, names[:_MOST_NAMES]), *(["..."] if names[_MOST_NAMES:] else [])])


def _versions(old: str | None, new: str | None, show: Callable[[str], str]) -> str:
    return " -> ".join(show(version) for version in dict.fromkeys([old, new]) if version)


def _code(text: str) -> str:
    """A code span that nothing in `text` can end."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if "`" in text else ""
    return f"{fence}{space}{printable(text)}{space}{fence}"
