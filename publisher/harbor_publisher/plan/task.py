"""A task's plan is made in phases that run in a fixed order."""

from collections.abc import Callable

from ..base.problems import collecting
from ..base.reading import MAX_TASK_TOML, decode, parse_toml, read_bytes
from ..images.pinning import add_images
from ..model.plan import Plan
from ..release.versions import add_version
from ..source.discover import TaskSource
from ..source.reader import Reader, Reads
from .answer import add_solve_script, set_wrong_answers_aside
from .layers import compose
from .shim import add_shim

PHASES: list[Callable[[Plan, Reads], None]] = [
    compose,
    set_wrong_answers_aside,
    add_shim,
    add_solve_script,
    add_images,
    add_version,
]


def plan_task(reads: Reads) -> Plan:
    plan = Plan()
    for apply in PHASES:
        apply(plan, reads)
    return plan


def name_of(task: TaskSource, reader: Reader) -> str:
    """Return the [task].name of a task that is not published, and so may be broken."""
    plan = Plan()
    with collecting([]):
        if not task.row and task.config == "task.toml":
            file = task.place[0]
            plan.config = parse_toml(decode(read_bytes(file, MAX_TASK_TOML), file), file)
        if not plan.name:
            compose(plan, Reads(reader, task))
    return plan.name
