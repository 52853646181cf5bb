"""The planning phase that finds a task's bases, and writes pushed images into the task."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, cast

from ..base.problems import Problem
from ..base.reading import MAX_DATA, MAX_SCRIPT, parse_toml
from ..base.toml_edit import changes_between, with_values
from ..model import keys
from ..model.compose import Project, project_of
from ..model.containers import VERIFIER_TABLE, Container, containers
from ..model.entries import Entry, hashed, is_file
from ..model.images import (
    COMPOSE_BUILDS,
    COMPOSE_TAG,
    LOCAL_BASE,
    NOT_LOCKED,
    OWN_IMAGE,
    PINNED,
    VERIFIER_TAG,
    TaskImages,
)
from ..model.parts import AGENTS_BASE, VERIFIERS_BASE
from ..model.plan import Plan
from ..model.schema import is_separate, steps_of
from ..options import ImageOptions
from ..source.reader import Reads
from .catalogue import BaseFacts, base_facts
from .recipes import add_ignore_file, ignore_files, image_key, recipe_of
from .references import base_named, full, possible_base, references, require_resolved, with_images
from .variables import UNKNOWN

_A_DOCKERFILE = re.compile(r"(^|[/.])(Docker|Container)file[^/]*$", re.IGNORECASE)


def add_images(plan: Plan, reads: Reads) -> None:
    if reads.options.images:
        _Pinning(plan, reads, reads.options.images).apply()


class _Pinning:
    def __init__(self, plan: Plan, reads: Reads, options: ImageOptions) -> None:
        self._plan, self._reads, self._options = plan, reads, options
        self._names = [base.name for base in options.bases]
        plan.entries = hashed(plan.entries)
        self._unpinned = dict(plan.entries)
        """The files before any digest is written into them."""
        self._config = deepcopy(plan.config)
        self._local: set[str] = set()
        self._floating: dict[str, str] = {}
        self._overridden: set[str] = set()
        self._states: list[str] = []
        """Each reason why the task is not pinned."""

    def apply(self) -> None:
        plan = self._plan
        agent, *verifiers = containers(plan.entries, plan.config)
        self._visit(agent, AGENTS_BASE, pin=True)
        for verifier in verifiers:
            self._visit(verifier, VERIFIERS_BASE, pin=self._options.verifiers)
        plan.images = TaskImages(
            state=self._state(),
            builds=[(folder, one.digest, one.bases) for folder, one in plan.recipes.items()],
            bases=sorted({part.rpartition(" ")[2] for part in plan.bases}),
            local=sorted(self._local),
            floating=self._floating,
            overridden=sorted(self._overridden),
        )
        for name in plan.images.bases:
            plan.problems += self._facts(name).problems
        if changes := dict(changes_between(plan.config, self._config)):
            toml = plan.entries["task.toml"]
            text = with_values(toml.read(MAX_DATA).decode(), changes, toml.origin)
            plan.entries["task.toml"] = Entry(toml.mode, toml.origin, text.encode(), toml.size)
            plan.config = parse_toml(text, toml.origin)

    def _state(self) -> str:
        if not self._options.repository:
            return ""
        stop_a_release = [state for state in (NOT_LOCKED, LOCAL_BASE) if state in self._states]
        return [*stop_a_release, *self._states, PINNED][0]

    def _visit(self, container: Container, part: str, pin: bool) -> None:
        # Harbor starts the services of a compose file beside a docker_image too.
        builds = bool(container.compose) and self._visit_compose(container, part)
        if container.image:
            self._visit_image(container, part)
        elif builds:
            return
        elif not container.dockerfile:
            self._states.append("no Dockerfile")
        else:
            self._write_bases_into(container.dockerfile, part, has_arguments=False)
            if pin and self._options.repository:
                self._pin(container)
            elif not pin:
                for reference in references(self._unpinned[container.dockerfile].read(MAX_SCRIPT)):
                    self._note_tag(reference.image, VERIFIER_TAG)

    def _visit_image(self, container: Container, part: str) -> None:
        image = full(container.image)
        if not (base := base_named(image, self._names)):
            self._warn_if_mistyped(image, *self._plan.where(*container.table, "docker_image"))
            self._note_tag(image, OWN_IMAGE)
        elif pushed := self._use(base, part):
            self._set_image(container, pushed)
        if container.dockerfile and self._names:
            for reference in references(self._unpinned[container.dockerfile].head(MAX_SCRIPT)):
                if overridden := base_named(reference.image, self._names):
                    self._overridden |= {overridden, *self._facts(overridden).ancestors}

    def _note_tag(self, image: str, state: str) -> None:
        """Count the task as not pinned, unless the image has a digest or is a base."""
        if "@sha256:" not in image and not base_named(full(image), self._names):
            self._floating.setdefault(image.replace(UNKNOWN, "*"), state)
            self._states.append(state)

    def _visit_compose(self, container: Container, part: str) -> bool:
        """Note the images that the compose file uses, and return whether it builds any."""
        project = project_of(self._unpinned, container)
        builds = not project.leaves_main_to_harbor
        if builds:
            self._states.append(COMPOSE_BUILDS)
        for image in project.images:
            self._note_tag(str(image), COMPOSE_TAG)
            if base := possible_base(image, self._names):
                message = f"only the host can tell whether {image.written:.200} is the base {base}"
                origin = self._unpinned[image.path].origin
                self._plan.problems.append(
                    Problem("unresolved-compose", origin, message, image.line)
                )
        named = {base_named(full(image), self._names) for image in _images_named(project)}
        for name in self._names:
            # What could not be read may name any base, and no change to that may go unseen.
            if name in named or project.doubts:
                self._use(name, part, by_name=True)
            if name in named:
                self._states.append(LOCAL_BASE)
        if builds:
            for path in self._dockerfiles_of_services(container, project):
                self._write_bases_into(path, part, has_arguments=True)
        return builds

    def _dockerfiles_of_services(self, container: Container, project: Project) -> list[str]:
        """List what the project builds, and each other Dockerfile, which a variable may choose."""
        builds = [service.build for service in project.services.values() if service.build]
        found = {build.dockerfile for build in builds if not build.inline}
        for path in self._unpinned:
            if path.startswith(f"{container.folder}/") and _A_DOCKERFILE.search(path):
                found.add(path)
        return [path for path in self._unpinned if path in found and is_file(self._unpinned, path)]

    def _facts(self, base: str) -> BaseFacts:
        self._reads.fact(f"base:{base}", None)  # This makes the task stale when the base changes.
        return base_facts(self._reads.reader, self._options)[base]

    def _use(self, name: str, part: str, by_name: bool = False) -> str:
        """Record that the task uses a base. Return its pin, or "" if the name must stay."""
        base = self._facts(name)
        for one in (name, *base.ancestors):
            used = self._facts(one)
            self._plan.bases[part + one] = keys.used_base(used.content, used.pin)
        if by_name or not base.pin:
            self._local.add(name)
        if not base.pin:
            self._plan.images_of_bases.update(self._built_from(name))
            self._states.append(NOT_LOCKED)
        return "" if by_name else base.pin

    def _built_from(self, name: str) -> Iterator[str]:
        """Yield the images below a base, down to those bases that are pinned."""
        facts = self._facts(name)
        for image in () if facts.pin else facts.references:
            parent = base_named(image, self._names)
            yield from self._built_from(parent) if parent else [image]

    def _write_bases_into(self, path: str, part: str, has_arguments: bool) -> None:
        """Replace bases with their pins. One in an ARG stays, if a compose file may set that."""
        entry = self._unpinned[path]
        data = entry.read(MAX_SCRIPT)
        require_resolved(data, entry.origin, self._names)
        found = [(base_named(one.image, self._names), one) for one in references(data)]
        variable = {base for base, one in found if has_arguments and "$" in one.written}
        pins = {}
        for base, reference in found:
            if not base:
                self._warn_if_mistyped(reference.image, entry.origin, reference.instruction.line)
            elif pushed := self._use(base, part, by_name=base in variable):
                pins[base] = pushed
        if pins:
            data = with_images(data, pins)
            self._plan.entries[path] = Entry(entry.mode, entry.origin, data, entry.size)
        for reference in references(data):
            if base := base_named(reference.image, self._names):
                self._local.add(base)
                self._states.append(LOCAL_BASE)

    def _pin(self, container: Container) -> None:
        prefix = f"{container.folder}/"
        files = {
            path[len(prefix) :]: entry
            for path, entry in self._unpinned.items()
            if path.startswith(prefix)
        }
        engine = self._options.engine
        for path in ignore_files(container.dockerfile, container.folder, engine):
            if is_file(self._unpinned, path):
                add_ignore_file(files, self._unpinned[path], engine)
                break
        recipe = recipe_of(files["Dockerfile"].read(MAX_SCRIPT), files, self._options)
        self._plan.recipes[container.folder] = recipe
        pins = {name: self._facts(name).pin for name in recipe.bases}
        key = image_key(self._options, recipe.digest, recipe.bases, pins)
        if key and (pushed := self._reads.fact(f"image:{key}", "")):
            self._set_image(container, pushed)
            self._add_digest_comment(f"{prefix}Dockerfile", pushed)
        else:
            self._states.append(NOT_LOCKED)

    def _add_digest_comment(self, dockerfile: str, image: str) -> None:
        """Change the folder with its image, since some providers cache by the folder's hash."""
        entry = self._plan.entries[dockerfile]
        data = entry.read(MAX_DATA).removesuffix(b"\n") + f"\n# Built as {image}\n".encode()
        self._plan.entries[dockerfile] = Entry(entry.mode, entry.origin, data, entry.size)

    def _set_image(self, container: Container, image: str) -> None:
        """Set docker_image. A new table gets the inherited settings too, or they would be lost."""
        if container.table == VERIFIER_TABLE and not is_separate(self._config):
            # Only some steps are separate, but the task's table would make the others so too.
            for step in steps_of(self._config):
                if not is_separate(step):
                    _table_to_edit(step, "verifier").setdefault("environment_mode", "shared")
            verifier = _table_to_edit(self._config, "verifier")
            if verifier.get("environment_mode") == "shared" and "environment" not in verifier:
                verifier["environment_mode"] = "separate"
        table = _table_to_edit(self._config, *container.table)
        table.update(container.settings, docker_image=image)

    def _warn_if_mistyped(self, image: str, path: str, line: int) -> None:
        """Warn of an image that has a base's name with another tag, or with a typo."""
        from difflib import get_close_matches

        names = {name.rpartition(":")[0]: name for name in self._names}
        near = get_close_matches(image.rpartition(":")[0], names, 1, 0.88)
        # A task may well mean `python:3.12`, even if the base `python:ours` is built from it.
        is_its_parent = near and image in self._facts(names[near[0]]).references
        if near and "@" not in image and UNKNOWN not in image and not is_its_parent:
            message = f"{image} looks like a typo for the base {names[near[0]]}, which is not used"
            self._plan.problems.append(Problem("mistyped-base", path, message, line))


def _images_named(project: Project) -> Iterator[str]:
    """Yield each value of a compose file that can name an image which it does not build."""
    yield from project.images
    for build in (service.build for service in project.services.values() if service.build):
        yield from (value for _, value in build.arguments)
        for _, context in build.other_contexts:
            if context.startswith("docker-image://"):
                yield context.removeprefix("docker-image://")
        yield from (one.image for one in references((build.inline or "").encode()))


def _table_to_edit(config: dict[str, Any], *keys: str | int) -> dict[str, Any]:
    """Return a table, adding it if it is missing. Any other value is left for the checks."""
    table: Any = config
    for key, below in zip(keys, (*keys[1:], ""), strict=True):
        table = table[key] if isinstance(key, int) else table.setdefault(key, {})
        if not isinstance(table, list if isinstance(below, int) else dict):
            return {}
    return cast(dict[str, Any], table)
