"""A summary is what is known of a task once it is planned, without its files."""

from typing import NamedTuple

from ..base.problems import Problem
from . import keys
from .entries import Content, content_of, sha256_of
from .example import Example
from .images import TaskImages
from .parts import (
    LAYOUT,
    SOLUTION_KEYS,
    Viewer,
    Visibility,
    keys_of,
    mode_in_any_clone,
    part_of_path,
)
from .plan import Plan
from .variables import Variable


class Summary(NamedTuple):
    """What the dataset as a whole needs to know of a task that passed."""

    name: str
    version: str
    digest: str
    """Digest of every published path, mode and byte."""
    hub_digest: str
    fields_digest: str
    """Digest of its task_data.json, if it has one."""
    shim: bool
    answer: bool
    steps: int
    views: dict[str, str]
    """Each role has a digest of all that its trial can see: oracle, nop, example, wrong/<name>."""
    contents: str
    """The same digests without the task's name, in one string, since each row has them."""
    variables: tuple[Variable, ...]
    """The task asks the host for these. A stored summary has each as a plain list."""
    image_tags: tuple[str, ...]
    example_place: tuple[str, int]
    """The source file and line of the instruction's example, if that is played."""
    lock_line: str
    effect: str
    """The effect of what has changed since the last release."""
    build_inputs: str
    """The digest, size and path of each file that Harbor's builds of the task read."""
    images: TaskImages | None
    warnings: tuple[Problem, ...]

    def content(self, role: str) -> str:
        """Return what a role's trial can see but for the name. A failure follows this digest."""
        return self.contents.split()[list(self.views).index(role)]


class Finding(NamedTuple):
    """A checker's warning names a published path, so it holds for any task of that content."""

    code: str
    path: str
    line: int
    """The line is 0 if it is not known."""
    message: str


def views_of(
    plan: Plan, content: Content, solvable: bool, examples: list[Example], named: bool = True
) -> dict[str, str]:
    """Hash what each role can see. Empty folders and modes count, since a container gets them.

    Unless `named`, the task's name is left out, and so is the text of task.toml, which has it.
    """
    visibility = Visibility.of(content, plan.config)
    parts = _seen(content)
    del parts["task.toml"]
    if named:
        toml = plan.before_version or plan.entries["task.toml"]
        parts[LAYOUT] = [keys.seen_digest(sha256_of(toml))]
    settings = [one for one in keys_of(plan.config) if named or one[1] != ("task", "name")]
    for part, key, value in settings:
        parts.setdefault(part, []).append(keys.seen_setting(key, value))
    for part, digest in plan.bases.items():
        parts[part] = [keys.seen_digest(digest)]

    def view(*viewers: Viewer) -> str:
        return keys.view(
            {part: parts[part] for part in parts if visibility.viewer(part) in viewers}
        )

    common = view(Viewer.AGENT, Viewer.VERIFIER)
    views = {"oracle": keys.oracle_view(common, view(Viewer.ORACLE))} if solvable else {}
    views["nop"] = common
    # The oracle plays a wrong answer, so that gets the solution's settings too.
    of_solution = [(key, value) for part, key, value in settings if part == SOLUTION_KEYS]
    if examples:
        views["example"] = keys.example_view(common, of_solution, examples)
    for name, files in plan.wrong.items():
        answer = _seen(content_of(files))["solution/"]
        views[f"wrong/{name}"] = keys.wrong_answer_view(common, of_solution, answer)
    return views


def _seen(content: Content) -> dict[str, list[str]]:
    parts: dict[str, list[str]] = {}
    for path, (mode, sha256) in content.items():
        seen = keys.seen_path(path, mode_in_any_clone(mode), sha256)
        parts.setdefault(part_of_path(path, mode), []).append(seen)
    return parts
