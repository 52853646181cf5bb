"""A task's plan, made by passes in a fixed order."""

from collections.abc import Callable

from ..base.values import Plan
from ..source.reader import Reads
from .answer import add_solve_script
from .layers import compose
from .shim import add_shim

PASSES: list[Callable[[Plan, Reads], None]] = [compose, add_shim, add_solve_script]


def plan_task(reads: Reads) -> Plan:
    plan = Plan()
    for apply in PASSES:
        apply(plan, reads)
    return plan
