"""Find a task whose environment/ has changed while it still names the same docker_image.

Harbor runs the image and ignores the Dockerfile, so such a change never reaches a trial.
"""

from ..base.problems import Problem
from ..model.containers import agent_container
from ..model.parts import SETTINGS
from ..model.plan import Plan
from .lock_file import LockedTask

_ENVIRONMENT = "environment/"


def track_image(plan: Plan, old: LockedTask | None, new: LockedTask) -> dict[str, str] | None:
    """Return the `image` of the task's next line in the lock, and report a stale one."""
    agent = agent_container(plan.entries, plan.config)
    if not (agent.image and agent.dockerfile) or agent.compose or agent.folder in plan.recipes:
        return None
    if old and old.parts == new.parts and not old.image:
        return None  # A lock of 0.3 has no `image`, and an unchanged task's line must not change.
    now = new.parts[_ENVIRONMENT]
    built_from = (old and _built_from(agent.image, old, new)) or now
    if built_from != now:
        file, line = plan.where(*agent.table, "docker_image")
        message = "environment/ has changed and docker_image has not, so Harbor runs the old image"
        plan.problems.append(Problem("stale-image", file, message, line))
    return {"name": agent.image, "environment": built_from}


def _built_from(image: str, old: LockedTask, new: LockedTask) -> str | None:
    """Return the digest of environment/ when `image` was first released, if the lock shows it."""
    if old.image:
        return old.image["environment"] if old.image["name"] == image else None
    # docker_image is one of the settings, so it is the same if they all are.
    same_image = old.parts.get(SETTINGS) == new.parts[SETTINGS]
    return old.parts.get(_ENVIRONMENT) if same_image else None
