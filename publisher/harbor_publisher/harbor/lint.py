"""Harbor's own lint, with the rules that `harbor lint` would choose."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from ..base.problems import field_errors, first_line, one_line, refused
from ..base.reading import lookup
from ..model.plan import Plan
from ..model.summary import Finding

KEY = ("metadata", "harbor", "lint")


class LintTable(NamedTuple):
    """A [metadata.harbor.lint], and where it is written."""

    table: Any
    path: str = ""
    line: int = 1


def lint(plan: Plan, folder: str, of_dataset: LintTable) -> list[Finding]:
    from harbor.lint import lint_task
    from harbor.lint.models import DEFAULT_RULES, LintConfig
    from pydantic import ValidationError

    rules = set(DEFAULT_RULES)
    for table, path, line in (of_dataset, LintTable(lookup(plan.config, *KEY), *plan.where(*KEY))):
        try:
            rules = LintConfig.model_validate({} if table is None else table).apply(rules)
        except ValidationError as error:
            faults = one_line(field_errors(error.errors()))
            message = f"[metadata.harbor.lint] is not valid: {faults:.200}"
            raise refused("bad-lint-config", path, message, line) from None
    try:
        found = lint_task(Path(folder), selected_rules=rules)
    except Exception as error:
        message = f"Harbor's lint could not run: {first_line(error).replace(f'{folder}/', '')}"
        cure = "install what it asks for, or ignore the rules that need that"
        raise refused("lint-unavailable", "", message, help=cure) from None
    return [
        Finding(
            str(f.rule),
            os.path.relpath(f.path, folder),
            f.line or 0,
            f.message.replace(f"{folder}/", ""),
        )
        for f in found
    ]
