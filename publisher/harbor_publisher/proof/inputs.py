"""A trial has inputs outside its task: variables, the environment's class and base images.

A verdict records a digest of each, and counts only while they are the same. They are not in its
key, since one machine may not know them all.
"""

import ast
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

from ..base.problems import Refused
from ..images.catalogue import bases_of
from ..images.engine import Engine
from ..images.tags import platforms_in, platforms_of
from ..model import keys
from ..model.entries import file_digest
from ..model.variables import Variable
from ..options import TrialOptions
from ..pipeline import Checked
from .cases import Case
from .host import Host
from .verdicts import Inputs

HARBOR, ENVIRONMENT, CONTENT = "Harbor", "the environment", "the content"
"""Parts of the key, recorded so that failures under another Harbor or environment are found."""
ENGINES = {"docker": "docker", "kata": "docker", "podman": "podman"}
"""Harbor's environments that run on this machine, each with its engine."""
_REMOTE = "linux/amd64"
"""The platform that a remote environment is taken to have."""


class ImageDigests:
    """One engine's answers to which image a tag names. Each question is asked once.

    An image has several digests: its index's, its manifest's and its id. Two answers name the same
    image if they share one, so a new image for another platform replays nothing.
    """

    def __init__(self, program: str, is_local: bool) -> None:
        self._program, self._is_local = program, is_local
        self._local: dict[str, list[str]] = {}
        self._remote: dict[str, list[str]] = {}
        self._ids: dict[str, list[str]] = {}
        self._only_here: dict[str, bool] = {}

    def local(self, image: str) -> list[str]:
        if image not in self._local:
            engine = self._engine if self._is_local else None
            self._local[image] = engine.local_digests(image) if engine else []
        return self._local[image]

    def in_registry(self, image: str) -> list[str]:
        if image not in self._remote:
            self._remote[image] = self._engine.registry_digests(image) if self._engine else []
        return self._remote[image] + self._ids.get(image, [])

    def find_id(self, image: str) -> None:
        """Add the id to an index's digests, since Docker forgets the manifest's when it pulls."""
        digests = self.in_registry(image)
        if self._engine and self._is_local and len(digests) > 1 and image not in self._ids:
            self._ids[image] = self._engine.registry_id(image, digests[1])

    def is_only_here(self, image: str) -> bool:
        if image not in self._only_here:
            engine = self._engine if self._is_local else None
            self._only_here[image] = bool(engine and engine.is_only_here(image))
        return self._only_here[image]

    @property
    def answers(self) -> bool:
        return self._engine is not None

    @property
    def platform(self) -> str:
        return self._engine.platform if self._engine else ""

    @cached_property
    def _engine(self) -> Engine | None:
        """An engine that does not answer is Harbor's to report, if there is something to play."""
        with suppress(Refused):
            return Engine(self._program, platform="" if self._is_local else _REMOTE, dodo="")
        return None


class TrialInputs:
    """The inputs of one dataset's trials on this machine."""

    def __init__(
        self, checked: Checked, options: TrialOptions, host: Host, harbor: str | None
    ) -> None:
        self._checked, self._options, self._host = checked, options, host
        self.images: dict[str, list[str]] = {}
        """The digests of each tag that has been looked up."""
        self.digests: ImageDigests | None = None
        """The engine that `look_up_images` has asked."""
        self._whole: set[str] = set()
        """Tags that rest on their whole index, because a task names another platform."""
        self._fixed: dict[Case, Inputs] = {}
        """The inputs that stay the same during a run. Only a tag's digests can come later."""
        self._of_every_trial = {HARBOR: [harbor]} if harbor else {}
        self._of_every_trial[ENVIRONMENT] = [options.environment]
        self._anywhere = keys.trial_conditions("", {}, options.reward, options.reward_key, None)
        if digest := class_digest(options, checked.reader.options.base):
            self._of_every_trial["the environment's class"] = [digest]

    def of(self, case: Case) -> Inputs:
        if case not in self._fixed:
            self._fixed[case] = self._all_but_images(case)
        inputs = dict(self._fixed[case])
        for image in self._checked.summaries[case.task].image_tags:
            if digests := self.images.get(image):
                inputs[f"the image {image}"] = digests
        return inputs

    def _all_but_images(self, case: Case) -> Inputs:
        summary = self._checked.summaries[case.task]
        inputs = dict(self._of_every_trial)
        inputs[CONTENT] = [keys.case(self._anywhere, case.kind, summary.content(case.role))]
        for variable in self._variables(case):
            if not variable.is_secret:  # Rotating a key must replay nothing.
                value = self._host.values.get(variable.name)
                inputs[f"the variable {variable.name}"] = [keys.variable(variable.name, value)]
        return inputs

    def has_secret(self, case: Case) -> bool:
        return any(variable.is_secret for variable in self._variables(case))

    def _variables(self, case: Case) -> Iterator[Variable]:
        variables = self._host.variables(case.task)
        return (one for one in variables if not (one.is_for_solution and case.role == "nop"))

    def look_up_images(
        self,
        task_ids: Iterable[str],
        engines: dict[str, ImageDigests],
        ask_registry: bool,
        with_ids: bool = False,
    ) -> list[str]:
        """Find out which images the tasks' tags name now, and return the tags that stay unknown.

        `engines` keeps the answers for the other datasets of the run.
        """
        summaries = self._checked.summaries
        users: dict[str, list[str]] = {}
        for id in task_ids:
            for tag in summaries[id].image_tags:
                users.setdefault(tag, []).append(id)
        local_engine = self.engine()
        if ":" in self._options.environment and not local_engine:
            return sorted(users)
        # A remote environment pulls from the registry, which Docker's client can ask.
        asker = ImageDigests(local_engine or "docker", bool(local_engine))
        self.digests = digests = engines.setdefault(local_engine or "", asker)
        for tag in sorted(users):
            if found := digests.local(tag):
                self.images[tag] = found
            elif ask_registry and (found := digests.in_registry(tag)):
                if found[1:] and self._may_leave(digests.platform, users[tag]):
                    self._whole.add(tag)
                if with_ids and tag not in self._whole:
                    digests.find_id(tag)
                self.images[tag] = found[:1] if tag in self._whole else digests.in_registry(tag)
        return sorted(users.keys() - self.images.keys())

    def _may_leave(self, platform: str, task_ids: list[str]) -> bool:
        """Tell whether one of these tasks, or a base, may ask for another platform than this."""
        reader = self._checked.reader
        bases = bases_of(reader, reader.options.images) if reader.options.images else {}
        of_bases = (platforms_in(recipe.dockerfile) for recipe in bases.values())
        of_tasks = (platforms_of(self._checked.plan(id)) for id in task_ids)
        return any(named - {platform} for named in chain(of_bases, of_tasks))

    def engine(self) -> str | None:
        """Name the engine on this machine that the trials run in, if there is one."""
        images, environment = self._checked.reader.options.images, self._options.environment
        # A class of the user's may well run on the engine that builds the user's images.
        return images.engine if images and ":" in environment else ENGINES.get(environment)


def class_digest(options: TrialOptions, base: str) -> str:
    """Hash the environment's class if it is in the folder `base`, and else return no text."""
    module, is_class, _ = options.environment.partition(":")
    files = _local_modules(module, Path(base)) if is_class else {}
    return keys.environment_class(files) if files else ""


def _local_modules(module: str, base: Path) -> dict[str, str]:
    """Give the SHA-256 of a module beside dodo.py, and of each there that it imports, by path."""
    digests: dict[str, str] = {}
    waiting = [module.split(".")]
    while waiting:
        names = waiting.pop()
        for length in range(1, len(names) + 1):
            stem = "/".join(names[:length])
            for path in (f"{stem}.py", f"{stem}/__init__.py"):
                if path not in digests and os.path.isfile(base / path):
                    digests[path] = file_digest(str(base / path))
                    waiting += _imports(base / path, package=path.split("/")[:-1])
    return digests


def _imports(file: Path, package: list[str]) -> Iterator[list[str]]:
    """Yield the parts of each dotted name that the file imports."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return  # Harbor reports a module that it cannot import.
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) - node.level + 1] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*parent, *module, alias.name] for alias in node.names)
