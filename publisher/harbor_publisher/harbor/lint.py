"""Harbor's lint, with the rules that `harbor lint` would choose."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..base.problems import field_errors, first_line, one_line, refused
from ..base.reading import lookup
from ..model.containers import containers
from ..model.plan import Plan
from ..model.schema import steps_of
from ..model.summary import Finding

KEY = ("metadata", "harbor", "lint")


class LintTable(NamedTuple):
    """A [metadata.harbor.lint] table, with the place where it is written."""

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
        # Harbor says that a variable is missing, but not which.
        has_compose = any(one.compose for one in containers(plan.entries, plan.config))
        if has_compose and (unset := _unset_variables(plan.config)):
            message = f"Harbor's lint cannot read the compose file without {', '.join(unset)}"
            hint = f"set it, to any value, or give it a default, as in ${{{unset[0]}:-none}}"
            raise refused("lint-unavailable", "", message, help=hint) from None
        message = f"Harbor's lint could not run: {first_line(error).replace(f'{folder}/', '')}"
        hint = "install what it asks for, or ignore the rules that need that"
        raise refused("lint-unavailable", "", message, help=hint) from None
    return [
        Finding(
            str(f.rule),
            os.path.relpath(f.path, folder),
            f.line or 0,
            f.message.replace(f"{folder}/", ""),
        )
        for f in found
    ]


def _unset_variables(config: dict[str, Any]) -> list[str]:
    """List the variables that a container's `env` needs, and that this process lacks."""
    tables = [lookup(config, "environment", "env")]
    for owner in (config, *steps_of(config)):
        tables.append(lookup(owner, "verifier", "environment", "env"))
    values = [value for table in tables if isinstance(table, dict) for value in table.values()]
    names = {found[1] for value in values if (found := re.fullmatch(r"\$\{([^}:]+)\}", str(value)))}
    return sorted(names - os.environ.keys())
