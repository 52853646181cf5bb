"""Which files are private, by what git says of them and by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

from .git import SUBMODULE_MODE, GitError, git, items, work_tree
from .names import inside
from .problems import refused

TOOL_CACHES = frozenset(
    {".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".ipynb_checkpoints"}
    | {".tox", ".nox", ".coverage", ".eslintcache"}
)
_OLDEST_GIT = (2, 33)
"""Before it, `ls-files -oi --directory` did not look into untracked folders."""
_MOST_PATHSPECS = 20
"""git matches each file with each pathspec, so with more it is faster to list everything."""


class GitFiles(NamedTuple):
    """What git says of the files in one folder. Every path is absolute.

    It is empty outside git. In a folder that git ignores as a whole, no file counts as ignored.
    """

    ignored: dict[str, str] = {}  # noqa: RUF012
    """Each file and folder that git ignores, with its rule, as in `.gitignore:3: *.pem`."""
    fixtures: tuple[str, ...] = ()
    """The .env files that git tracks."""
    error: str = ""
    """git's message, if it could not answer."""
    whole: tuple[str, str] | None = None
    """The ignored folder that is or holds this one, with its rule. Such a folder is generated."""

    def ignores(self, path: str) -> bool:
        return bool(self.ignored) and any(part in self.ignored for part in lineage(path))

    def rule_for(self, path: str) -> str:
        """Say which line of which ignore file matches `path`, if one does."""
        rule = next(filter(None, map(self.ignored.get, lineage(path))), "")
        return rule and f"ignored by {rule}"

    def is_ignored_cache(self, path: str) -> bool:
        """Tell whether `path` is a tool's cache that git ignores, which is left out quietly."""
        return os.path.basename(path) in TOOL_CACHES and self.ignores(path)

    def why_private(self, path: str) -> str:
        """Say why a file, or a folder named .git, must not be published. "" means that it may."""
        if os.path.basename(path) == ".git":
            return "a nested .git holds a repository's history, and may hold a token"
        if _is_env_file(path) and path not in self.fixtures:
            return "git does not track this .env file"
        return "git ignores this file" if self.ignores(path) else ""


def private_name(path: str) -> str:
    """Return ".env" or ".git" if a path is private by that name, and else ""."""
    if _is_env_file(path):
        return ".env"
    return ".git" if os.path.basename(path) == ".git" else ""


def ask_git(folders: Iterable[str], source: str = "") -> dict[str, GitFiles]:
    """Ask each repository once about all of its `folders`, which are paths without links.

    A file may stand for a folder. It is generated if git ignores the whole folder that holds it.
    A clone below `source` is ignored as a whole if the repository around it ignores it.
    """
    by_work_tree = _by_work_tree(folders)
    answers = dict.fromkeys(by_work_tree.pop("", ()), GitFiles())
    for top, members in by_work_tree.items():
        try:
            _require_recent_git(top)
            answers |= _ask_repository(top, members)
            if source and inside(os.path.dirname(top), source) and (rule := _outer_rule(top)):
                answers |= {one: answers[one]._replace(whole=(top, rule)) for one in members}
        except GitError as error:
            answers |= dict.fromkeys(members, GitFiles(error=str(error)))
    return answers


def untracked_in(paths: Iterable[str]) -> set[str]:
    """List the files at or below `paths` that git neither tracks nor ignores."""
    found: set[str] = set()
    for top, members in _by_work_tree(paths).items():
        files, _, nested = _list_repository(top, _scope(top, members)) if top else ([], [], [])
        found.update(file for file in files if not members.isdisjoint(lineage(file)))
        found |= untracked_in(one for one in nested if not members.isdisjoint(lineage(one)))
    return found


def lineage(path: str) -> Iterator[str]:
    """Yield an absolute path, and then each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _by_work_tree(paths: Iterable[str]) -> dict[str, set[str]]:
    """Group paths by the top of their work tree, which is "" outside git."""

    @cache  # Tasks share their parents, so this is ten times as fast as `git.work_tree`.
    def cached_top(folder: str) -> str:
        if os.access(f"{folder}/.git", os.F_OK):
            return folder
        return "" if folder == "/" else cached_top(os.path.dirname(folder))

    found = defaultdict(set)
    for path in paths:
        found[cached_top(path)].add(path)
    return found


@cache
def _require_recent_git(top: str) -> None:
    said = git(top, "version").strip()
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST_GIT:
        raise refused(
            "old-git", top, f"{said} misses ignored files, so a private one could get out"
        )


def _scope(top: str, paths: set[str]) -> list[str]:
    """git fails on a path that lies inside an ignored folder, so name only those at the top."""
    names = {path[len(top) + 1 :].partition("/")[0] for path in paths}
    return [f":(literal){name}" for name in names] if len(names) <= _MOST_PATHSPECS else []


def _ask_repository(top: str, folders: set[str]) -> dict[str, GitFiles]:
    scope = _scope(top, folders)
    with ThreadPoolExecutor(1) as thread:  # Each listing walks every folder, so both run at once.
        others = thread.submit(_list_repository, top, scope)
        options = "-zoi", "--exclude-standard", "--directory"
        listed = items(git(top, "ls-files", *options, "--", *scope, ok=(0, 1)))
    ignored = {os.path.normpath(f"{top}/{path}") for path in listed}
    _, fixtures, nested = others.result()

    # git also lists a folder that merely holds nothing but ignored files. That has no rule.
    ignored_in = _by_folder(ignored, folders)
    covered = {
        folder: os.path.dirname(folder) if os.path.isfile(folder) else folder
        for folder in folders
        if ignored and not ignored.isdisjoint(lineage(folder))
    }
    above = {path for folder in covered for path in lineage(folder) if inside(path, top)}
    rules = _rules(top, above.union(*ignored_in.values()))

    fixtures_in = _by_folder(fixtures, folders)
    answers = {}
    for folder in folders:
        own = {path: rules.get(path, "") for path in ignored_in.get(folder, ())}
        answers[folder] = GitFiles(own, fixtures_in.get(folder, ()))
    for repository in nested:
        if around := folders.intersection(lineage(repository)):
            inner = _ask_repository(repository, {repository})[repository]
            for folder in around:
                own, tracked, *_ = answers[folder]
                answers[folder] = GitFiles(own | inner.ignored, tracked + inner.fixtures)
    for folder, whole in covered.items():
        outermost = [path for path in lineage(folder) if path in ignored][-1]
        # A pattern of `*` matches the top too, which is not thereby a folder of generated files.
        if whole in rules and (whole == folder or whole != top):
            answers[folder] = GitFiles(whole=(outermost, rules[whole]))
        else:
            answers[folder] = GitFiles({folder: ""} | answers[folder].ignored)
    return answers


def _outer_rule(clone: str) -> str:
    outer = work_tree(os.path.dirname(clone))
    return _rules(outer, {clone}).get(clone, "") if outer else ""


def _rules(top: str, paths: set[str]) -> dict[str, str]:
    """Return the rule that ignores each of `paths`, for those that one ignores."""
    if not paths:
        return {}
    relative = (f"./{path[len(top) + 1 :]}" for path in paths)
    fields = items(
        git(top, "check-ignore", "-vz", "--stdin", "--no-index", stdin=relative, ok=(0, 1))
    )
    return {
        os.path.normpath(f"{top}/{path}"): f"{file}:{line}: {pattern}"
        for file, line, pattern, path in (fields[at : at + 4] for at in range(0, len(fields), 4))
        if not pattern.startswith("!")
    }


def _list_repository(top: str, scope: list[str]) -> tuple[list[str], list[str], list[str]]:
    """List the untracked files, the tracked .env files, and the submodules and clones."""
    untracked, fixtures, repositories = [], [], []
    options = "-zt", "--stage", "--others", "--exclude-standard"
    for item in items(git(top, "ls-files", *options, "--", *scope)):
        if item.startswith("? ") and item.endswith("/"):  # git does not look into a clone.
            repositories.append(f"{top}/{item[2:-1]}")
        elif item.startswith("? "):
            untracked.append(f"{top}/{item[2:]}")
        elif item.startswith(SUBMODULE_MODE, 2):
            repositories.append(os.path.join(top, item.partition("\t")[2]))
        elif ".env" in item and _is_env_file(path := item.partition("\t")[2]):
            fixtures.append(f"{top}/{path}")
    return untracked, fixtures, [one for one in repositories if os.path.exists(f"{one}/.git")]


def _by_folder(paths: Iterable[str], folders: set[str]) -> dict[str, tuple[str, ...]]:
    found = defaultdict(list)
    for path in sorted(paths):
        for folder in folders.intersection(lineage(path)):
            found[folder].append(path)
    return {folder: tuple(members) for folder, members in found.items()}


def _is_env_file(path: str) -> bool:
    name = os.path.basename(path)
    return name == ".env" or name.startswith(".env.")
