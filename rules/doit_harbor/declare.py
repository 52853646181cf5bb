"""A dodo.py declares datasets with these classes, which check their settings at once."""

import inspect
import json
import math
import os
import re
import shlex
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NoReturn, Self

from doit.exceptions import InvalidDodoFile

from harbor_publisher.base.codes import ERRORS, LINT_RULES, SILENCEABLE
from harbor_publisher.base.diagnostics import causes, render
from harbor_publisher.base.problems import Problem
from harbor_publisher.images.references import full
from harbor_publisher.model.layout import is_covered, is_harbor_name

_PACKAGE = os.path.dirname(__file__)
_OCCASIONS = ("publish", "release", "request")


def suggestion(word: str, known: Iterable[str]) -> str | None:
    """Return the known word that `word` is probably a typo of."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), list(known), 1, 0.75)), None)


def caller() -> tuple[str, int]:
    """Return the file and line of the user's code that is being run."""
    frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    found = (at for at in frames if not at[0].startswith((_PACKAGE, "<")))
    file, line = next(found, ("dodo.py", 1))
    return os.path.abspath(file), line


def reject(message: str, word: str = "", known: Iterable[str] = ()) -> NoReturn:
    """Stop loading, which doit does without a traceback: there is no target yet that could fail."""
    meant = suggestion(word, known)
    file, line = caller()
    problem = Problem("bad-setting", file, message, line, help=f"use {meant}" if meant else "")
    raise InvalidDodoFile("\n".join(["in dodo.py", *render(causes([problem]), os.getcwd())]))


class _Declaration:
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        signature = inspect.signature(cls.__init__)
        known = list(signature.parameters)[1:]
        for name in kwargs:
            if name not in known:
                reject(f"{cls.__name__} has no setting {name!r}", name, known)
        try:
            if args or kwargs:  # Copying and unpickling pass none.
                signature.bind(None, *args, **kwargs)
        except TypeError as error:
            reject(f"{cls.__name__}: {error}")
        return super().__new__(cls)

    def _require(self, name: str, holds: Callable[[Any], object], what: str) -> None:
        if not holds(value := getattr(self, name)):
            reject(f"{type(self).__name__}'s {name} must be {what}, not {value!r}")

    def _items(self, name: str, kind: type) -> None:
        """Require a list of one kind of declaration. One alone stands for a list of it."""
        if isinstance(value := getattr(self, name), kind):
            object.__setattr__(self, name, [value])
        elif not isinstance(value, list | tuple) or not all(isinstance(i, kind) for i in value):
            self._require(name, lambda _: False, f"a list of {kind.__name__}(...)")

    def _texts(self, *names: str) -> None:
        """Make each a tuple of strings. One string is one item, and not its letters."""
        for name in names:
            value = getattr(self, name)
            items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            items = tuple(os.fspath(i) if isinstance(i, os.PathLike) else i for i in items)
            if not all(map(_is_text, items)):
                reject(f"{type(self).__name__}'s {name} must be a list of strings, not {value!r}")
            object.__setattr__(self, name, items)


@dataclass(frozen=True)
class Trials(_Declaration):
    """How to play tasks in Harbor before they are published."""

    environment: str = "docker"
    """What `harbor run --env` takes: one of its names, or an import path."""
    _: KW_ONLY
    environment_args: Mapping[str, Any] = field(default_factory=dict)
    env: Sequence[str] = ()
    """The names of the variables of this machine, or of .env.local, that tasks may read."""
    concurrency: int | None = None
    retries: int = 0
    reward: float = 1.0
    """The oracle must reach this, and nop must stay below it."""
    reward_key: str | None = None
    """The key in reward.json. By default "reward", or the only key."""
    exclude: Sequence[str] = ()
    """Shell-style patterns for the ids of tasks not to play."""
    sample: int | None = None
    """Play only this many rows of each template."""
    repeat: int = 1
    """Play each case this many times. All must agree."""
    on: str = "publish"
    """Each "publish" waits for the trials, or only a "release" does, or on "request" none."""

    def __post_init__(self) -> None:
        self._require("environment", _is_text, "a name or an import path")
        self._require("environment_args", _is_arguments, "a dict of JSON values by name")
        for name in ("concurrency", "sample"):
            self._require(name, lambda n: n is None or (type(n) is int and n > 0), "1 or more")
        self._require("repeat", lambda n: type(n) is int and n > 0, "1 or more")
        self._require("on", lambda on: on in _OCCASIONS, " or ".join(map(repr, _OCCASIONS)))
        self._require("retries", lambda n: type(n) is int and n >= 0, "0 or more")
        self._require("reward", lambda n: type(n) in (int, float) and math.isfinite(n), "a number")
        self._require("reward_key", lambda key: key is None or _is_text(key), "a string")
        self._texts("exclude", "env")
        if any("=" in name or "$" in name for name in self.env):
            # The text may hold a secret, so it is not shown.
            reject('Trials(env=...) takes only names, as in env=["HF_TOKEN"]')


@dataclass(frozen=True)
class Shared(_Declaration):
    """A layer holds files that many tasks take. A task's own file of the same path wins."""

    path: str | os.PathLike[str]
    """The path is relative to dodo.py. Without `into`, it is a folder shaped like a task."""
    _: KW_ONLY
    into: str | None = None
    """Where in each task the file or folder goes."""
    select: Sequence[str] | None = None
    """Patterns for the tasks that take it. By default, all do."""

    def __post_init__(self) -> None:
        self._require("path", _is_path, "a path")
        self._require(
            "into",
            lambda path: path is None or (_is_text(path) and is_covered(path.removesuffix("/"))),
            "a path that a task publishes, such as tests/lib",
        )
        if self.select is not None:
            self._texts("select")


@dataclass(frozen=True)
class Base(_Declaration):
    """A base is your own image that tasks are built from. Paths are relative to dodo.py."""

    name: str
    """The name that tasks write in `FROM`. Without a tag, it means :latest."""
    dockerfile: str | os.PathLike[str]
    context: str | os.PathLike[str] | None = None
    """The build context is by default the Dockerfile's folder."""

    def __post_init__(self) -> None:
        self._require(
            "name", lambda name: name and _is_image(name) and "@" not in name, "an image's name"
        )
        self._require("dockerfile", _is_path, "a path")
        self._require("context", lambda path: path is None or _is_path(path), "a path")


@dataclass(frozen=True)
class Images(_Declaration):
    """Which images are built and pushed. Datasets may share one `Images`."""

    repository: str | None = None
    """Where `doit images` pushes. Without one, bases are built on this machine only."""
    _: KW_ONLY
    bases: Sequence[Base] = ()
    engine: str = "docker"
    platform: str = "linux/amd64"
    verifiers: bool = False
    """Push the images of separate verifiers too, and so the tests."""
    lock: str | os.PathLike[str] = "images.lock"

    def __post_init__(self) -> None:
        self._require("repository", _is_repository, "one with no tag, such as ghcr.io/acme/bench")
        self._items("bases", Base)
        names = [full(base.name) for base in self.bases]
        self._require("bases", lambda _: len(set(names)) == len(names), "named differently")
        self._require("engine", lambda name: name in ("docker", "podman"), "'docker' or 'podman'")
        self._require("platform", _is_platform, "one platform, such as linux/amd64")
        self._require("verifiers", lambda flag: isinstance(flag, bool), "True or False")
        self._require("lock", _is_path, "a path")


@dataclass(frozen=True)
class Dataset(_Declaration):
    """A dataset is a source and the folder it is published to. Paths are relative to dodo.py."""

    source: str | os.PathLike[str]
    output: str | os.PathLike[str]
    name: str | None = None
    """Targets have this name. It is by default the last part of `source`, or "dataset"."""
    _: KW_ONLY
    exclude: Sequence[str] = ()
    """gitignore-style patterns for folders not to search for tasks."""
    extra_files: Sequence[str] = ()
    """More files of the dataset root to publish."""
    sync_digests: bool = False
    """Write the digests of what is published into the published dataset.toml."""
    strict: bool = False
    """Warnings fail the build."""
    silence: Sequence[str] | Mapping[str, Sequence[str]] = ()
    """The codes to allow, or a dict from each to patterns for a task's id or `<id>/<path>`."""
    after: Sequence[str] = ()
    """doit tasks that must run first, because they make the source."""
    trials: Trials | None = None
    shared: Sequence[Shared] = ()
    """Layers below each task's own files, lowest first."""
    select: Sequence[str] | None = None
    """Patterns for the tasks to publish. By default, all."""
    manifest: str | os.PathLike[str] | None = None
    """The dataset.toml to publish, in place of the source's."""
    lint: bool = False
    """Run Harbor's lint on each changed task."""
    checks: Sequence[str] = ()
    """Commands to run on each changed task, with its built folder as the last argument."""
    lock: str | os.PathLike[str] | None = None
    """The file that records the last release, from which versions are computed."""
    org: str | None = None
    """A task with no [task].name is published as `<org>/<id>`."""
    verifier_image: str | None = None
    """The image for Python verifiers that run in a container of their own."""
    verbatim: Sequence[str] = ()
    """gitignore-style patterns for paths in a task whose files are only copied."""
    images: Images | None = None

    def __post_init__(self) -> None:
        for name in ("source", "output"):
            self._require(name, _is_path, "a path")
        for name in ("manifest", "lock"):
            self._require(name, lambda path: path is None or _is_path(path), "a path")
        self._require("org", _is_org, "the first half of a Harbor name, such as acme")
        self._require("verifier_image", _is_image, "an image, such as python:3.12-slim")
        self._require("name", lambda n: n is None or (_is_text(n) and "/" not in n), "one word")
        for name in ("sync_digests", "strict", "lint"):
            self._require(name, lambda flag: isinstance(flag, bool), "True or False")
        self._require("trials", lambda t: t is None or isinstance(t, Trials), "a Trials(...)")
        self._texts("exclude", "extra_files", "after", "checks", "verbatim")
        self._require(
            "checks", _are_commands, "a list of commands, with no shell syntax but quotes"
        )
        if self.select is not None:
            self._texts("select")
        self._items("shared", Shared)
        self._require("images", lambda i: i is None or isinstance(i, Images), "an Images(...)")
        if isinstance(self.silence, Mapping):
            self._require("silence", _is_patterns_by_code, "a dict from codes to lists of patterns")
        else:
            self._texts("silence")
        for code in self.silence:
            known = [*SILENCEABLE, *LINT_RULES]
            of_newer_lint = self.lint and code not in ERRORS and not suggestion(code, known)
            if code not in known and not of_newer_lint:
                reject(f"silence names {code!r}, which cannot be silenced", code, known)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _is_patterns_by_code(value: Mapping[object, object]) -> bool:
    lists = [[item] if isinstance(item, str) else item for item in value.values()]
    are_lists = all(isinstance(one, list | tuple) and all(map(_is_text, one)) for one in lists)
    return are_lists and all(map(_is_text, value))


def _is_path(value: object) -> bool:
    return isinstance(value, os.PathLike) or _is_text(value)


def _is_org(value: object) -> bool:
    return value is None or (isinstance(value, str) and is_harbor_name(f"{value}/task"))


def _is_image(value: object) -> bool:
    return value is None or (isinstance(value, str) and bool(re.fullmatch(r"\w[\w./:@-]*", value)))


def _is_repository(value: object) -> bool:
    pattern = r"(\w[\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(?<!/)"
    return value is None or (isinstance(value, str) and bool(re.fullmatch(pattern, value)))


def _is_platform(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\w+/\w+(/[\w.]+)?", value))


def _are_commands(commands: Sequence[str]) -> bool:
    try:
        split = [shlex.split(command) for command in commands]
    except ValueError:
        return False
    return all(words and not {*words} & {"|", "||", "&&", ";", ">", "<"} for words in split)


def _is_arguments(value: object) -> bool:
    if not isinstance(value, Mapping) or not all(_is_text(k) and "=" not in k for k in value):
        return False
    try:
        return bool(json.dumps(dict(value), sort_keys=True))
    except (TypeError, ValueError):
        return False
