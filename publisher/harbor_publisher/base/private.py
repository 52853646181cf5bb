"""This module tells which files are private, by what git says of them and by their names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

from .git import SUBMODULE_MODE, GitError, git, items

TOOL_CACHES = frozenset(
    {".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".ipynb_checkpoints"}
    | {".tox", ".nox", ".coverage", ".eslintcache"}
)
_MOST_PATHSPECS = 20
"""git matches each file with each pathspec, so with more it is faster to list everything."""


class GitFiles(NamedTuple):
    """This is what git says of the files in one folder. Every path is absolute.

    It is empty outside git, and for a folder that git ignores as a whole, which is generated.
    """

    ignored: tuple[str, ...] = ()
    """git ignores these files and folders."""
    fixtures: tuple[str, ...] = ()
    """git tracks these .env files."""
    error: str = ""
    """This is git's message, if it could not answer."""

    def ignores(self, path: str) -> bool:
        return bool(self.ignored) and any(part in self.ignored for part in _lineage(path))

    def is_ignored_cache(self, path: str) -> bool:
        """Tell whether `path` is a tool's cache that git ignores, which is left out quietly."""
        return os.path.basename(path) in TOOL_CACHES and self.ignores(path)

    def why_private(self, path: str) -> str:
        """Say why a file, or a folder named .git, must not be published. "" means that it may."""
        if os.path.basename(path) == ".git":
            return "a nested .git holds a repository's history, and may hold a token"
        if self.ignores(path):
            return "git ignores this file"
        if _is_env_file(path) and path not in self.fixtures:
            return "git does not track this .env file"
        return ""


def ask_git(folders: Iterable[str]) -> dict[str, GitFiles]:
    """Ask each repository once about all of its `folders`, which are paths without links.

    A file may stand for a folder. It is generated if git ignores the whole folder that holds it.
    """

    @cache
    def work_tree(folder: str) -> str:
        if os.access(f"{folder}/.git", os.F_OK):
            return folder
        return "" if folder == "/" else work_tree(os.path.dirname(folder))

    by_work_tree = defaultdict(set)
    for folder in folders:
        by_work_tree[work_tree(folder)].add(folder)
    answers = dict.fromkeys(by_work_tree.pop("", ()), GitFiles())
    for top, members in by_work_tree.items():
        try:
            answers |= _ask_repository(top, members)
        except GitError as error:
            answers |= dict.fromkeys(members, GitFiles(error=str(error)))
    return answers


def _ask_repository(top: str, folders: set[str]) -> dict[str, GitFiles]:
    def listed(*arguments: str, stdin: Iterable[str] = ()) -> list[str]:
        output = git(top, *arguments, stdin=stdin, ok=(0, 1))
        return [os.path.normpath(f"{top}/{path}") for path in items(output)]

    # git fails on a path that lies inside an ignored folder, so only names at the top are given.
    names = {folder[len(top) + 1 :].partition("/")[0] for folder in folders}
    scope = [f":(literal){name}" for name in names] if len(names) <= _MOST_PATHSPECS else []
    with ThreadPoolExecutor(1) as thread:  # Each listing walks every folder, so both run at once.
        others = thread.submit(_fixtures_and_repositories, top, scope)
        ignored = set(listed("ls-files", "-zoi", "--exclude-standard", "--directory", "--", *scope))
    fixtures, nested = others.result()
    for repository in nested:
        if not folders.isdisjoint(_lineage(repository)):
            inner = _ask_repository(repository, {repository})[repository]
            ignored.update(inner.ignored)
            fixtures += inner.fixtures

    # git also lists a folder that merely holds nothing but ignored files. That is not generated.
    covered = {
        folder: os.path.dirname(folder) if os.path.isfile(folder) else folder
        for folder in folders
        if ignored and not ignored.isdisjoint(_lineage(folder))
    }
    generated = set()
    if covered:
        paths = [f"./{os.path.relpath(folder, top)}" for folder in covered.values()]
        generated = set(listed("check-ignore", "-z", "--stdin", "--no-index", stdin=paths))

    ignored_in, fixtures_in = _by_folder(ignored, folders), _by_folder(fixtures, folders)
    answers = {f: GitFiles(ignored_in.get(f, ()), fixtures_in.get(f, ())) for f in folders}
    for folder, whole in covered.items():
        # A pattern of `*` matches the top too, which is not thereby a folder of generated files.
        is_generated = whole in generated and (whole == folder or whole != top)
        answers[folder] = GitFiles() if is_generated else GitFiles((folder,))
    return answers


def _fixtures_and_repositories(top: str, scope: list[str]) -> tuple[list[str], list[str]]:
    """List the tracked .env files, and the submodules and clones, which git does not look into."""
    fixtures, repositories = [], []
    options = "-zt", "--stage", "--others", "--exclude-standard"
    for item in items(git(top, "ls-files", *options, "--", *scope)):
        if item.startswith("? "):  # The path is untracked, and only a repository's ends in a /.
            if item.endswith("/"):
                repositories.append(f"{top}/{item[2:-1]}")
        elif item.startswith(SUBMODULE_MODE, 2):
            repositories.append(os.path.join(top, item.partition("\t")[2]))
        elif ".env" in item and _is_env_file(path := item.partition("\t")[2]):
            fixtures.append(f"{top}/{path}")
    return fixtures, [folder for folder in repositories if os.path.exists(f"{folder}/.git")]


def _by_folder(paths: Iterable[str], folders: set[str]) -> dict[str, tuple[str, ...]]:
    found = defaultdict(list)
    for path in sorted(paths):
        for folder in folders.intersection(_lineage(path)):
            found[folder].append(path)
    return {folder: tuple(members) for folder, members in found.items()}


def _lineage(path: str) -> Iterator[str]:
    """Yield an absolute path, and then each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _is_env_file(path: str) -> bool:
    name = os.path.basename(path)
    return name == ".env" or name.startswith(".env.")
