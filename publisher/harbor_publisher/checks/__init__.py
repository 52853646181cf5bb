"""What is wrong with a plan. Each check yields problems, errors and warnings alike."""

from collections.abc import Callable, Iterable

from ..base.problems import Problem
from ..base.values import Plan
from ..source.reader import Reads
from . import files, rows, verifier

CHECKS: list[Callable[[Plan, Reads], Iterable[Problem]]] = [
    files.no_environment,
    files.crlf_scripts,
    files.unparsable_gitignore,
    files.private_files,
    files.lfs_pointers,
    files.steps_without_solve,
    files.hidden_generated,
    rows.unrendered,
    verifier.contract,
]
