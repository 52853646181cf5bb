"""A task can ask for variables of the machine that plays it.

Harbor fills in `${NAME}` in the `env` tables of task.toml, and hands its whole environment to
Docker Compose, which fills in a compose file.
"""

import os
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ..base.reading import lookup
from ..base.toml_lines import KeyPath
from .compose import ANY_VARIABLE as ANY_VARIABLE
from .compose import SET_BY_HARBOR, project_of
from .containers import VERIFIER_TABLE, Container, containers
from .plan import Plan
from .schema import VARIABLE, steps_of

_SECRET = re.compile(r"KEY|SECRET|TOKEN(?!S)|PASSWORD|CREDENTIAL|AUTH", re.IGNORECASE)
"""Harbor takes a variable with such a name for a secret."""
_SET_FROM = {"PREBUILT_IMAGE_NAME": "docker_image", "CPUS": "cpus", "MEMORY": "memory_mb"}
"""Harbor sets each of these only if the container has that setting."""
_BOILERPLATE = ("CPUS", "MEMORY", "TEST_DIR", "PREBUILT_IMAGE_NAME", "COMPOSE_PROJECT_NAME")
"""Compose files have these from Harbor's own, or from `harbor task migrate`, and need none."""


class Variable(NamedTuple):
    name: str
    path: str
    """The source file that asks for it."""
    line: int
    is_secret: bool
    is_for_solution: bool
    """Only the oracle agent gets it, so `nop` does not."""
    is_required: bool
    """It has no default, so Harbor cannot start the task without it."""


def variables_of(plan: Plan) -> list[Variable]:
    """List the variables that the user must decide on. Boilerplate counts only if it is set."""
    return every_variable(plan, [name for name in _BOILERPLATE if name not in os.environ])


def every_variable(plan: Plan, but: Collection[str] = ()) -> list[Variable]:
    """List each variable once, at the first place that asks for it.

    A compose file's use of a name in `but` is left out.
    """
    found: dict[str, Variable] = {}
    in_compose = (one for one in _in_compose_files(plan) if one.name not in but)
    for variable in (*_in_task_toml(plan), *in_compose):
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
        for name, text in project_of(plan.entries, container).variables:
            if not all(_is_set_by_harbor(name, settings) for settings in tables):
                origin, is_secret = plan.entries[text.path].origin, bool(_SECRET.search(name))
                yield Variable(
                    name, origin, text.line, is_secret, is_for_solution=False, is_required=False
                )


def _settings_of(container: Container, config: dict[str, Any]) -> list[dict[str, Any]]:
    """A separate verifier can start another container's compose file with settings of its own."""
    tables = (lookup(owner, *VERIFIER_TABLE) for owner in (config, *steps_of(config)))
    return [container.settings, *(table for table in tables if isinstance(table, dict))]


def _is_set_by_harbor(name: str, settings: dict[str, Any]) -> bool:
    """Tell whether Harbor lays a value of its own, or of task.toml's, over the host's."""
    is_own = lookup(settings, "env", name) is not None or _SET_FROM.get(name, "") in settings
    return is_own or name in SET_BY_HARBOR
