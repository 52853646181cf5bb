"""How Harbor reads a task.toml. A test compares the keys with its model."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..base.reading import lookup
from ..base.toml_lines import KeyPath
from .layout import step_prefix

VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_NETWORK = "network_mode allowed_hosts"
_TABLES = {
    "root": "schema_version version task metadata verifier agent environment solution source"
    " multi_step_reward_strategy steps artifacts",
    "task": "name version description authors keywords",
    "agent": f"timeout_sec user {_NETWORK}",
    "verifier": f"timeout_sec env user environment_mode environment collect {_NETWORK}",
    "environment": "build_timeout_sec docker_image os cpus memory_mb storage_mb memory storage"
    f" gpus gpu_types tpu mcp_servers env skills_dir healthcheck workdir allow_internet {_NETWORK}",
    "solution": "env",
    "steps": "name agent verifier min_reward healthcheck artifacts",
    "healthcheck": "command interval_sec timeout_sec start_period_sec start_interval_sec retries",
    "artifacts": "source destination exclude service",
    "collect": "command service timeout_sec user",
    "mcp_servers": "name transport url command args headers",
}
LISTS = ("artifacts", "collect", "mcp_servers")
"""Like `steps`, each of these is a list of tables."""
KEYS = {table: frozenset(keys.split()) for table, keys in _TABLES.items()}
"""Each table's keys by its name, wherever the table stands."""


def unknown_keys(
    table: dict[str, Any], name: str = "root", path: KeyPath = ()
) -> Iterator[tuple[str, KeyPath, Any]]:
    """Yield each key that Harbor would drop, as its table's name, its path and its value."""
    for key, value in table.items():
        if key not in KEYS[name]:
            yield name, (*path, key), value
        elif key in LISTS:
            for index, item in enumerate(value if isinstance(value, list) else ()):
                if isinstance(item, dict):
                    yield from unknown_keys(item, key, (*path, key, index))
        elif key in KEYS and isinstance(value, dict):
            yield from unknown_keys(value, key, (*path, key))
        elif key == "steps":
            for index, step in enumerate(steps_of(table)):
                yield from unknown_keys(step, key, (key, index))


def steps_of(config: dict[str, Any]) -> list[dict[str, Any]]:
    steps = config.get("steps")
    return [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []


def step_prefixes(config: dict[str, Any]) -> list[str]:
    """List the `step_prefix` of each step, or only "" for a task without steps."""
    return [step_prefix(step.get("name")) for step in steps_of(config)] or [""]


def is_separate(config: dict[str, Any], otherwise: bool = False) -> bool:
    """Tell whether the verifier of a task, or of a step, runs in a container of its own."""
    if mode := lookup(config, "verifier", "environment_mode"):
        return bool(mode == "separate")
    return otherwise or lookup(config, "verifier", "environment") is not None


def separate_verifiers(config: dict[str, Any]) -> list[bool]:
    """List `is_separate` for each step, or for a task without steps."""
    return [is_separate(step, is_separate(config)) for step in steps_of(config) or [{}]]


def verifiers_environment(config: dict[str, Any], host: Mapping[str, str]) -> dict[str, str]:
    """A [verifier.environment] replaces [environment], and inherits nothing of it."""
    own = lookup(config, "verifier", "environment")
    env = _env_of(config.get("environment") if own is None else own) | _env_of(
        config.get("verifier")
    )
    for name, value in env.items():
        if found := VARIABLE.fullmatch(value):
            env[name] = host.get(found[1], found[2] or "")
    return env


def _env_of(table: object) -> dict[str, str]:
    env = lookup(table, "env")
    return {name: str(value) for name, value in env.items()} if isinstance(env, dict) else {}
