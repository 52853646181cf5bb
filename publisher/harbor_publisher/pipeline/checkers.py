"""Three checkers look at a built folder: Harbor's loader, its lint, and the house rules.

A verdict is known by the checker and the content, so none is asked for twice.
"""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from ..base.codes import SILENCEABLE
from ..base.problems import Problem, collecting, raise_any
from ..base.reading import lookup
from ..base.silence import Silence
from ..checks.house import HouseRule
from ..harbor import lint
from ..harbor.loader import Harbor, Installed, load_harbor
from ..model import keys
from ..model.entries import FILE, FOLDER, SCRIPT, Content
from ..model.keys import key_of
from ..model.places import placed
from ..model.plan import Plan
from ..model.summary import Finding
from ..options import Options
from ..plan.root import read_manifest
from ..source.discover import Source, TaskSource

_LINT_HELP = "fix it, or leave the rule out with silence= or [metadata.harbor.lint] ignore"


class Checkers:
    def __init__(self, source: Source, options: Options, installed: Installed) -> None:
        self.installed = installed
        self.known: dict[str, Any] = {}
        """The findings of each check that passed. A failure is never remembered."""
        self.silence = Silence()
        """A task with a private file that this does not allow is never written."""
        self._rules = [HouseRule(command, options) for command in options.checks]
        self._base = options.base
        self._lint = lint.LintTable(None) if options.lint else None
        with collecting([]):  # What is wrong with a manifest is said for the dataset as a whole.
            if options.lint and (manifest := read_manifest(source, options)):
                table = lookup(manifest.data, *lint.KEY)
                self._lint = lint.LintTable(table, manifest.path, manifest.line(*lint.KEY))
        self._lint_key = keys.lint_rules(self._lint.table) if self._lint else ""
        self.key = key_of(self._lint_key, [rule.key for rule in self._rules])
        """Digest of what the checkers rest on, besides Harbor and the options."""

    def may_write(self, task: TaskSource, content: Callable[[], Content]) -> bool:
        """Tell whether a house rule will run, which must never get the published folder."""
        needed = self._rules_keys(task, content()) if self._rules else []
        return any(key not in self.known for key in needed)

    def check(
        self, task: TaskSource, plan: Plan, content: Content, folder: str
    ) -> tuple[list[Problem], dict[str, Any]]:
        """Return the checkers' warnings and their verdicts, or refuse a task that fails."""
        digest = keys.checked_digest(content)
        verdicts: dict[str, Any] = {}

        def ask(key: str, run: Callable[[], list[Finding] | None]) -> None:
            verdicts[key] = self.known[key] if key in self.known else run() or []
            self.known[key] = verdicts[key]

        if self.installed.version:
            ask(keys.harbor_check(self.installed, digest), partial(self._load, plan, folder))
        problems: list[Problem] = []
        if self._lint:
            with collecting(problems):
                key = keys.lint(self.installed, self._lint_key, digest)
                ask(key, partial(lint.lint, plan, folder, self._lint))
        for rule, key in zip(self._rules, self._rules_keys(task, content), strict=True):
            if not any(problem.code == "check-wrote" for problem in problems):
                with collecting(problems):
                    ask(key, partial(rule.require, plan, content, folder, task.folder))
        raise_any(problems)
        findings = (Finding(*found) for findings in verdicts.values() for found in findings)
        warnings = [placed(f, plan, "" if f.code in SILENCEABLE else _LINT_HELP) for f in findings]
        return [found for found in warnings if found.path not in plan.verbatim], verdicts

    def _rules_keys(self, task: TaskSource, content: Content) -> list[str]:
        """A house rule may look at any mode bit, so each unusual mode is in its key."""
        if not self._rules:
            return []
        usual = (FILE, SCRIPT, FOLDER)
        unusual = {path: mode for path, (mode, _) in content.items() if mode not in usual}
        digest = keys.checked_digest(content)
        # A rule is told the task's id, as its folder's name, and the folder of its source.
        place = f"{os.path.relpath(task.folder, self._base)}:{task.id}"
        return [keys.house_rule_pass(rule.key, place, digest, unusual) for rule in self._rules]

    def _load(self, plan: Plan, folder: str) -> list[Finding]:
        assert self._harbor
        self._harbor.require_loads(plan, folder)
        return self._harbor.trajectory_findings(plan, folder)

    @cached_property
    def _harbor(self) -> Harbor | None:
        return load_harbor()
