"""A task can ask for variables of the machine that plays it.

Harbor fills in `${NAME}` in the `env` tables of task.toml, and hands its whole environment to
Docker Compose, which fills in a compose file.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..base.reading import MAX_SCRIPT, as_text, lookup
from ..base.toml_lines import KeyPath
from .containers import VERIFIER_TABLE, Container, containers
from .entries import Entries, is_file
from .plan import Plan
from .schema import VARIABLE, steps_of

ANY_VARIABLE = "*"
"""This stands for a name that only Compose can work out."""

_IN_COMPOSE = re.compile(r"\$\$|\$\{?(\w+)")
_ALONE_ON_A_LINE = re.compile(r"\s*(?:export\s+)?([\w.-]+)\s*(?:#.*)?")
_SECRET = re.compile(r"KEY|SECRET|TOKEN(?!S)|PASSWORD|CREDENTIAL|AUTH", re.IGNORECASE)
"""Harbor takes a variable with such a name for a secret."""
_SET_BY_HARBOR = re.compile(
    r"MAIN_IMAGE_NAME|CONTEXT_DIR|(ENV|HOST)_(VERIFIER_LOGS|AGENT_LOGS|ARTIFACTS)_PATH"
)
_SET_FROM = {"PREBUILT_IMAGE_NAME": "docker_image", "CPUS": "cpus", "MEMORY": "memory_mb"}
"""Harbor sets each of these only if the container has that setting."""
_CONTEXT_DIR = re.compile(r"^\$(\{CONTEXT_DIR\}|CONTEXT_DIR\b)")
_OUTSIDE_OR_COMPUTED = re.compile(r"^(/|\.\./)|/~|[$:]")
_YAML_KEYS, _ENV_FILE_KEYS = ("include", "extends"), ("env_file", "label_file")
"""Under these keys, a compose file names the files that Compose reads with it."""


class Variable(NamedTuple):
    name: str
    path: str
    """This source file asks for it."""
    line: int
    is_secret: bool
    is_for_solution: bool
    """Only the oracle agent gets it, so `nop` does not."""
    is_required: bool
    """It has no default, so Harbor cannot start the task without it."""


def variables_of(plan: Plan) -> list[Variable]:
    """List each variable once, at the first place that asks for it."""
    found: dict[str, Variable] = {}
    for variable in (*_in_task_toml(plan), *_in_compose_files(plan)):
        first = found.get(variable.name, variable)
        found[variable.name] = first._replace(
            is_secret=first.is_secret or variable.is_secret,
            is_for_solution=first.is_for_solution and variable.is_for_solution,
            is_required=first.is_required or variable.is_required,
        )
    return list(found.values())


def _in_task_toml(plan: Plan) -> Iterator[Variable]:
    for table, env in _env_tables(plan.config):
        for key, value in env.items() if isinstance(env, dict) else ():
            if found := VARIABLE.fullmatch(str(value)):
                path, line = plan.where(*table, "env", key)
                is_secret = bool(_SECRET.search(key) or _SECRET.search(found[1]))
                is_for_solution, is_required = table == ("solution",), found[2] is None
                yield Variable(found[1], path, line, is_secret, is_for_solution, is_required)


def _env_tables(config: dict[str, Any]) -> Iterator[tuple[KeyPath, Any]]:
    """The order is part of the stored keys of `doit grade`."""
    for table in (("environment",), ("verifier",), ("solution",), ("verifier", "environment")):
        yield table, lookup(config, *table, "env")
    for index, step in enumerate(steps_of(config)):
        for table in (("verifier",), ("verifier", "environment")):
            yield ("steps", index, *table), lookup(step, *table, "env")


def _in_compose_files(plan: Plan) -> Iterator[Variable]:
    for container in containers(plan.entries, plan.config):
        if not container.compose:
            continue
        tables = _settings_of(container, plan.config)
        for name, path, line in _ComposeProject(plan.entries, container).mentions:
            if not all(_is_set_by_harbor(name, settings) for settings in tables):
                origin, is_secret = plan.entries[path].origin, bool(_SECRET.search(name))
                yield Variable(
                    name, origin, line, is_secret, is_for_solution=False, is_required=False
                )


def _settings_of(container: Container, config: dict[str, Any]) -> list[dict[str, Any]]:
    """A separate verifier can start another container's compose file with settings of its own."""
    tables = (lookup(owner, *VERIFIER_TABLE) for owner in (config, *steps_of(config)))
    return [container.settings, *(table for table in tables if isinstance(table, dict))]


def _is_set_by_harbor(name: str, settings: dict[str, Any]) -> bool:
    """Tell whether Harbor lays a value of its own, or of task.toml's, over the host's."""
    is_own = lookup(settings, "env", name) is not None or _SET_FROM.get(name, "") in settings
    return is_own or bool(_SET_BY_HARBOR.fullmatch(name))


class _ComposeProject:
    """This class finds the variables in a compose file, and in the files that it reads."""

    def __init__(self, entries: Entries, container: Container) -> None:
        self.mentions: list[tuple[str, str, int]] = []
        """Each has the variable's name, the file's path in the task and the line."""
        self._entries, self._folder = entries, container.folder
        self._read: set[tuple[str, bool]] = set()
        self._read_file(container.compose, is_yaml=True)

    def _read_file(self, path: str, is_yaml: bool) -> None:
        if (path, is_yaml) in self._read or not is_file(self._entries, path):
            return
        self._read.add((path, is_yaml))
        text = as_text(self._entries[path].read(MAX_SCRIPT))
        if is_yaml:
            self._read_yaml(path, text)
            self._read_file(f"{posixpath.dirname(path)}/.env", is_yaml=False)
        else:
            self._read_env_file(path, text)

    def _read_env_file(self, path: str, text: str) -> None:
        is_quoted = False
        for number, line in enumerate(text.split("\n"), 1):
            if alone := _ALONE_ON_A_LINE.fullmatch(line):
                self.mentions.append((alone[1], path, number))
            elif is_quoted or not line.lstrip().startswith("#"):
                self._add_references(line, path, number)
                is_quoted ^= line.count('"') % 2 == 1  # A quoted value may span lines.

    def _read_yaml(self, path: str, text: str) -> None:
        import yaml

        try:
            documents = list(yaml.compose_all(text, yaml.SafeLoader))
            scalars = [scalar for node in documents for scalar in _scalars(node, "", set())]
        except (yaml.YAMLError, RecursionError):
            # Compose's parser accepts more than this one, so any word may be a variable.
            for number, line in enumerate(text.split("\n"), 1):
                self.mentions += [(word, path, number) for word in re.findall(r"\w+", line)]
            return
        # Where a path starts depends on how this file was reached, so each start is tried.
        folders = [posixpath.dirname(path), self._folder]
        for under, value, number in scalars:
            self._add_references(value, path, number)
            if under in ("environment", "args") and value and "=" not in value:
                self.mentions.append((ANY_VARIABLE if "$" in value else value, path, number))
            elif under in (*_YAML_KEYS, *_ENV_FILE_KEYS, "project_directory"):
                file = f"{value}/.env" if under == "project_directory" else value
                paths = [self._path(folder, file) for folder in folders]
                if _OUTSIDE_OR_COMPUTED.search(paths[0]):
                    self.mentions.append((ANY_VARIABLE, path, number))
                for found in paths:
                    self._read_file(found, is_yaml=under in _YAML_KEYS)

    def _path(self, folder: str, written: str) -> str:
        if _CONTEXT_DIR.match(written):
            return posixpath.normpath(self._folder + _CONTEXT_DIR.sub("", written))
        return posixpath.normpath(posixpath.join(folder, written))

    def _add_references(self, text: str, path: str, line: int) -> None:
        self.mentions += [(name, path, line) for name in _IN_COMPOSE.findall(text) if name]


def _scalars(node: Any, under: str, seen: set[tuple[int, str]]) -> Iterator[tuple[str, str, int]]:
    """Yield each text of a YAML node, with the key that it is listed under and its line.

    `NAME:` with no value is given as if NAME were an item of a list, since Compose reads it so.
    """
    if (id(node), under) in seen:
        return
    seen.add((id(node), under))
    if node.id == "scalar":
        yield under, node.value, node.start_mark.line + 1
    elif node.id == "sequence":
        for item in node.value:
            yield from _scalars(item, under, seen)
    else:
        for key, value in node.value:
            yield from _scalars(key, under if value.tag.endswith(":null") else "", seen)
            is_transparent = key.value == "<<" or (
                key.value in ("path", "file") and under in (*_YAML_KEYS, *_ENV_FILE_KEYS)
            )
            yield from _scalars(value, under if is_transparent else str(key.value), seen)
