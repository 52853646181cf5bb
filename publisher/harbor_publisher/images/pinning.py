"""The pass that finds the bases which a task uses, and writes the pushed images into it."""

import re
from copy import deepcopy
from typing import Any, cast

from ..base.problems import Problem
from ..base.reading import MAX_DATA, MAX_SCRIPT, parse_toml
from ..base.toml_edit import changes_between, with_values
from ..model import keys
from ..model.containers import VERIFIER_TABLE, Container, containers
from ..model.entries import Entry, hashed, is_file
from ..model.images import NOT_LOCKED, PINNED, ImageUse
from ..model.parts import AGENTS_BASE, VERIFIERS_BASE
from ..model.plan import Plan
from ..model.schema import is_separate, steps_of
from ..options import ImageOptions
from ..source.reader import Reads
from .catalogue import BaseFacts
from .compose import dockerfile_names, leaves_main_to_harbor, mentions
from .recipes import image_key, recipe_of
from .references import full, references, with_images

_A_DOCKERFILE = re.compile(r"(^|[/.])(Docker|Container)file[^/]*$", re.IGNORECASE)
_READS_OTHERS = re.compile(rb"""\b(include|extends)["']?:""")


def add_images(plan: Plan, reads: Reads) -> None:
    if reads.options.images:
        _Pinning(plan, reads, reads.options.images).apply()


class _Pinning:
    def __init__(self, plan: Plan, reads: Reads, options: ImageOptions) -> None:
        self._plan, self._reads, self._options = plan, reads, options
        self._names = [base.name for base in options.bases]
        plan.entries = hashed(plan.entries)
        self._written = dict(plan.entries)
        """The files before any digest is written into them."""
        self._config = deepcopy(plan.config)
        self._local: set[str] = set()
        self._unlocked = False

    def apply(self) -> None:
        plan = self._plan
        agents, *verifiers = containers(plan.entries, plan.config)
        states = [self._visit(agents, AGENTS_BASE, pin=True)]
        states += [self._visit(one, VERIFIERS_BASE, self._options.verifiers) for one in verifiers]
        if not self._options.verifiers:
            del states[1:]
        if self._local:
            states.append("a base that only this machine has")
        state = NOT_LOCKED if self._unlocked else next((s for s in states if s != PINNED), PINNED)
        builds = [(folder, r.digest, r.bases) for folder, r in plan.recipes.items()]
        used = sorted({part.rpartition(" ")[2] for part in plan.bases})
        state = state if self._options.repository else ""
        plan.images = ImageUse(state, builds, used, sorted(self._local))
        if changes := dict(changes_between(plan.config, self._config)):
            toml = plan.entries["task.toml"]
            text = with_values(toml.read(MAX_DATA).decode(), changes, toml.origin)
            plan.entries["task.toml"] = Entry(toml.mode, toml.origin, text.encode(), toml.size)
            plan.config = parse_toml(text, toml.origin)

    def _visit(self, container: Container, part: str, pin: bool) -> str:
        """Returns PINNED, or why it is not."""
        builds = self._visit_compose(container, part)
        if container.image:
            if full(container.image) not in self._names:
                self._warn_if_near(
                    full(container.image), *self._plan.where(*container.table, "docker_image")
                )
                return "its own docker_image"
            if pushed := self._use(full(container.image), part):
                self._set_image(container, pushed)
        elif not builds:
            if not container.dockerfile:
                return "no Dockerfile"
            self._write_bases_into(container.dockerfile, part, has_arguments=False)
            if pin and self._options.repository:
                self._pin(container)
        return "a compose file that builds" if builds else PINNED

    def _visit_compose(self, container: Container, part: str) -> bool:
        """Harbor starts its services beside a docker_image too. Returns whether it builds."""
        folder, compose = container.folder, container.compose
        if not compose:
            return False
        builds = not leaves_main_to_harbor(self._written[compose])
        paths = [
            p for p in self._written if p.startswith(f"{folder}/") and is_file(self._written, p)
        ]
        read = {compose, f"{folder}/.env"}
        if _READS_OTHERS.search(self._written[compose].head(MAX_SCRIPT)):
            read.update(path for path in paths if path.endswith((".yaml", ".yml", ".env")))
        text = b"\n".join(self._written[path].head(MAX_SCRIPT) for path in paths if path in read)
        for name in self._names:
            if mentions(text, name):
                self._use(name, part, by_name=True)
        named = dockerfile_names(text)
        for path in paths if builds else ():
            if _A_DOCKERFILE.search(path) or path.rpartition("/")[2] in named:
                self._write_bases_into(path, part, has_arguments=True)
        return builds

    def _use(self, name: str, part: str, by_name: bool = False) -> str:
        """Note that the task uses this base. Returns its pushed image, if that can stand for it."""
        base = BaseFacts.of(self._reads.fact(f"base:{name}"))
        for one in (name, *base.below):
            used = BaseFacts.of(self._reads.fact(f"base:{one}"))
            self._plan.bases[part + one] = keys.used_base(used.content, used.pin)
        if by_name or not base.pin:
            self._local.add(name)
        self._unlocked |= not base.pin
        return "" if by_name else base.pin

    def _write_bases_into(self, path: str, part: str, has_arguments: bool) -> None:
        """If a compose file may give the build arguments, an ARG is left to decide."""
        entry = self._written[path]
        data = entry.read(MAX_SCRIPT)
        found = list(references(data))
        variable = {one.image for one in found if has_arguments and "$" in one.written}
        pins = {}
        for image, _, instruction in found:
            if image not in self._names:
                self._warn_if_near(image, entry.origin, instruction.line)
            elif pushed := self._use(image, part, by_name=image in variable):
                pins[image] = pushed
        if pins:
            data = with_images(data, pins)
            self._plan.entries[path] = Entry(entry.mode, entry.origin, data, entry.size)
            self._local.update(one.image for one in references(data) if one.image in pins)

    def _pin(self, container: Container) -> None:
        prefix = f"{container.folder}/"
        files = {
            path[len(prefix) :]: entry
            for path, entry in self._written.items()
            if path.startswith(prefix)
        }
        if ignore_file := files.get("Dockerfile.dockerignore"):
            files[".dockerignore"] = ignore_file
        recipe = recipe_of(files["Dockerfile"].read(MAX_SCRIPT), files, self._options)
        self._plan.recipes[container.folder] = recipe
        pins = {name: BaseFacts.of(self._reads.fact(f"base:{name}")).pin for name in recipe.bases}
        key = image_key(self._options, recipe.digest, recipe.bases, pins)
        if key and (pushed := self._reads.fact(f"image:{key}")):
            self._set_image(container, pushed)
            self._note_in(f"{prefix}Dockerfile", pushed)
        else:
            self._unlocked = True

    def _note_in(self, dockerfile: str, image: str) -> None:
        """Some providers keep a copy of an image under a hash of its folder alone."""
        entry = self._plan.entries[dockerfile]
        data = entry.read(MAX_DATA).removesuffix(b"\n") + f"\n# Built as {image}\n".encode()
        self._plan.entries[dockerfile] = Entry(entry.mode, entry.origin, data, entry.size)

    def _set_image(self, container: Container, image: str) -> None:
        """A verifier's table inherits nothing, so a new one gets all that the verifier had."""
        if container.table == VERIFIER_TABLE and not is_separate(self._config):
            # Only some steps ask for it, but the task's table would apply to the others too.
            for step in steps_of(self._config):
                if not is_separate(step):
                    _table_to_edit(step, "verifier").setdefault("environment_mode", "shared")
            verifier = _table_to_edit(self._config, "verifier")
            if verifier.get("environment_mode") == "shared" and "environment" not in verifier:
                verifier["environment_mode"] = "separate"
        table = _table_to_edit(self._config, *container.table)
        table.update(container.settings, docker_image=image)

    def _warn_if_near(self, image: str, path: str, line: int) -> None:
        """It has a base's name with another tag, or a slip in the name."""
        from difflib import get_close_matches

        names = {name.rpartition(":")[0]: name for name in self._names}
        near = get_close_matches(image.rpartition(":")[0], names, 1, 0.88)
        is_below_it = near and self._stands_on(names[near[0]], image)
        if near and "@" not in image and not is_below_it:
            message = f"{image} nearly spells the base {names[near[0]]}, which is then not used"
            self._plan.problems.append(Problem("mistyped-base", path, message, line))

    def _stands_on(self, base: str, image: str) -> bool:
        """As `python:ours` does on `python:3.12`, which a task may well mean."""
        return image in BaseFacts.of(self._reads.fact(f"base:{base}")).outside


def _table_to_edit(config: dict[str, Any], *keys: str | int) -> dict[str, Any]:
    """It is added if it is missing. What is no table stays as it is, for the checks to refuse."""
    table: Any = config
    for key, below in zip(keys, (*keys[1:], ""), strict=True):
        table = table[key] if isinstance(key, int) else table.setdefault(key, {})
        if not isinstance(table, list if isinstance(below, int) else dict):
            return {}
    return cast(dict[str, Any], table)
