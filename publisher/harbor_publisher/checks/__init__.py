"""Each check looks at a task's plan, and yields its errors and warnings."""

from collections.abc import Callable, Iterable

from ..base.codes import SILENCEABLE
from ..base.problems import Problem
from ..model.plan import Plan
from ..source.reader import Reads
from . import config, environment, files, oracle_only, private, rows, scripts, solution, verifier

Check = Callable[[Plan, Reads], Iterable[Problem]]


def _unless_verbatim(check: Check) -> Check:
    """Wrap a check of what files hold, so that a verbatim file gets only its fatal errors."""

    def checked(plan: Plan, reads: Reads) -> Iterable[Problem]:
        for problem in check(plan, reads):
            if problem.path not in plan.verbatim or problem.code not in SILENCEABLE:
                yield problem

    return checked


CHECKS: list[Check] = [
    config.mistyped_keys,
    config.sizes_without_unit,
    config.windows,
    environment.definition,
    environment.mounted_files,
    _unless_verbatim(environment.copied_files),
    _unless_verbatim(solution.solution_in_image),
    _unless_verbatim(environment.tests_in_image),
    _unless_verbatim(files.texts),
    files.unparsable_gitignore,
    private.private_files,
    _unless_verbatim(files.lfs_pointers),
    files.steps_without_solve,
    files.solution_without_solve,
    files.hidden_generated,
    files.hidden_from_image,
    _unless_verbatim(rows.unrendered),
    _unless_verbatim(scripts.line_ends),
    _unless_verbatim(scripts.shell_syntax),
    _unless_verbatim(scripts.exit_before_reward),
    _unless_verbatim(scripts.python_syntax),
    _unless_verbatim(oracle_only.tests_in_solution),
    _unless_verbatim(oracle_only.solution_in_tests),
    _unless_verbatim(verifier.contract),
    _unless_verbatim(verifier.missing_modules),
]
