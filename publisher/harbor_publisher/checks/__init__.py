"""What is wrong with a plan. Each check yields problems, errors and warnings alike."""

from collections.abc import Callable, Iterable

from ..base.problems import Problem
from ..model.plan import Plan
from ..source.reader import Reads
from . import config, environment, files, rows, scripts, verifier

CHECKS: list[Callable[[Plan, Reads], Iterable[Problem]]] = [
    config.mistyped_keys,
    config.windows,
    environment.definition,
    environment.copied_files,
    files.texts,
    files.unparsable_gitignore,
    files.private_files,
    files.lfs_pointers,
    files.steps_without_solve,
    files.hidden_generated,
    files.hidden_from_image,
    rows.unrendered,
    scripts.line_ends,
    scripts.shell_syntax,
    scripts.exit_before_reward,
    scripts.files_that_are_run,
    verifier.contract,
    verifier.missing_modules,
]
