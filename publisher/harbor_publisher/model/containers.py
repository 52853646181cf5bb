"""Which images Harbor builds or pulls for a task, by the rules of its verifier_mode.py."""

from typing import Any, NamedTuple

from ..base.reading import lookup
from ..base.toml_lines import KeyPath
from .entries import Entries, is_file
from .layout import step_prefix
from .schema import is_separate, steps_of

VERIFIER_TABLE = ("verifier", "environment")


class Container(NamedTuple):
    """Harbor starts one container for the agent, and one for each separate verifier."""

    folder: str
    """The build context: environment, tests or steps/<name>/tests."""
    table: KeyPath
    """The table of task.toml in which its docker_image is set, or would be."""
    settings: dict[str, Any]
    """The settings that Harbor gives it, which it may inherit from another table."""
    image: str
    """Its docker_image, or "". Harbor prefers this to the Dockerfile."""
    dockerfile: str
    """The path of the Dockerfile in its folder, or "" if there is none."""
    compose: str
    """The path of the compose file in its folder, or "". Harbor reads it even beside an image."""

    @property
    def is_defined(self) -> bool:
        return bool(self.image or self.dockerfile or self.compose)

    @property
    def built_dockerfile(self) -> str:
        """The Dockerfile that Harbor builds unless the compose file overrides it, or ""."""
        return "" if self.image else self.dockerfile


def containers(entries: Entries, config: dict[str, Any]) -> list[Container]:
    """List the agent's container, and then those of the verifiers."""
    return [agent_container(entries, config), *verifier_containers(entries, config)]


def agent_container(entries: Entries, config: dict[str, Any]) -> Container:
    return _container(entries, config, "environment", ("environment",), {})


def verifier_containers(entries: Entries, config: dict[str, Any]) -> list[Container]:
    """List each container that a separate verifier defines for itself.

    Harbor looks at the step first, and then at the task. A separate verifier that neither defines
    runs in the agent's image with the tests uploaded, so it is not listed.
    """
    agent = agent_container(entries, config)
    of_task = _container(entries, config, "tests", VERIFIER_TABLE, agent.settings)
    found = []
    uses_tests = False
    for step in steps_of(config) or [{}]:
        if not is_separate(step, is_separate(config)):
            continue
        folder = step_prefix(step.get("name")) + "tests"
        of_step = _container(entries, step, folder, VERIFIER_TABLE, of_task.settings)
        if step and of_step.is_defined:
            table = ("steps", config["steps"].index(step), *VERIFIER_TABLE)
            found.append(of_step._replace(table=table))
        else:
            uses_tests = True
    if uses_tests and of_task.is_defined:
        found.append(of_task)
    return found


def _container(
    entries: Entries,
    config: dict[str, Any],
    folder: str,
    table: tuple[str, ...],
    inherited: dict[str, Any],
) -> Container:
    """A container without a table inherits the settings of another, but never its image."""
    own = lookup(config, *table)
    dockerfile, compose = f"{folder}/Dockerfile", f"{folder}/docker-compose.yaml"
    return Container(
        folder,
        table,
        settings=own if isinstance(own, dict) else inherited,
        image=str(lookup(own, "docker_image") or ""),
        dockerfile=dockerfile if is_file(entries, dockerfile) else "",
        compose=compose if is_file(entries, compose) else "",
    )
