"""What is wrong with a plan. Each check yields problems, errors and warnings alike."""

from collections.abc import Callable, Iterable

from ..base.codes import SILENCEABLE
from ..base.problems import Problem
from ..model.plan import Plan
from ..source.reader import Reads
from . import config, environment, files, oracle_only, private, rows, scripts, verifier

Check = Callable[[Plan, Reads], Iterable[Problem]]


def _of_content(check: Check) -> Check:
    """A check of what files hold, which gives no warning for a verbatim one."""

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
    _of_content(environment.copied_files),
    _of_content(environment.solution_in_image),
    _of_content(environment.tests_in_image),
    _of_content(files.texts),
    files.unparsable_gitignore,
    private.private_files,
    _of_content(files.lfs_pointers),
    files.steps_without_solve,
    files.solution_without_solve,
    files.hidden_generated,
    files.hidden_from_image,
    _of_content(rows.unrendered),
    _of_content(scripts.line_ends),
    _of_content(scripts.shell_syntax),
    _of_content(scripts.exit_before_reward),
    _of_content(scripts.python_syntax),
    _of_content(oracle_only.tests_in_solution),
    _of_content(verifier.contract),
    _of_content(verifier.missing_modules),
]
