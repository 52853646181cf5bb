"""A task gets only the variables of this machine that the user names, and we show no secret."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from ..base.problems import Problem, os_errors
from ..model.variables import ANY_VARIABLE, Variable
from ..pipeline import Checked

_DOTENV = ".env.local"
"""`harbor run` loads this file from its working directory, which is ours."""
_SHORTEST_SECRET = 8
"""A shorter value, as in AUTH_RETRIES=2, is a setting, and blanking it would garble a log."""
_START_OF_SECRET = 24
"""A long secret is found by this many characters, since a log's line may be cut within it."""


class Host:
    """The variables that the tasks of one dataset ask for, and their values."""

    def __init__(
        self, checked: Checked, allowed: Collection[str], values: Mapping[str, str]
    ) -> None:
        self._checked, self._allowed, self.values = checked, allowed, values

    def variables(self, task_id: str) -> Iterator[Variable]:
        return map(Variable._make, self._checked.summaries[task_id].variables)

    def leaks(self, task_id: str) -> Iterator[Problem]:
        """Name each variable that the task would get without the user's consent."""
        for variable in self.variables(task_id):
            name = variable.name
            if name == ANY_VARIABLE:
                message = (
                    "the compose file computes this name or reads a file outside the task,"
                    " so the task could get any variable of this machine"
                )
                hint = "write the name out, and keep the files that Compose reads in the task"
            elif name in self.values and name not in self._allowed:
                source = "this machine" if name in os.environ else _DOTENV
                message = f"the task would get the variable {name} from {source}"
                hint = f'if the task may read it, add "{name}" to Trials(env=[...])'
            else:
                continue
            problem = Problem("host-variable", variable.path, message, variable.line, help=hint)
            yield self._checked.source.tasks[task_id].own(problem)

    def secrets(self, task_id: str) -> list[str]:
        values = (self.values.get(one.name, "") for one in self.variables(task_id) if one.is_secret)
        return [value for value in values if len(value) >= _SHORTEST_SECRET]


def blanked(text: str, secrets: list[str]) -> str:
    """Blank secrets in a log. Harbor does so only for those of [verifier.env]."""
    for secret in secrets:
        cut = re.escape(secret[:_START_OF_SECRET]) + r"\S*"
        text = re.sub(cut, "[REDACTED]", text.replace(secret, "[REDACTED]"))
    return text


def harbors_variables() -> dict[str, str]:
    """Return the variables that `harbor run` will have."""
    loaded: Mapping[str, str | None] = {}
    if os.path.exists(_DOTENV):
        # python-dotenv comes with Harbor, and without Harbor nothing is played.
        with suppress(ImportError), os_errors("unreadable", os.path.abspath(_DOTENV)):
            from dotenv import dotenv_values

            with open(_DOTENV, encoding="utf-8", errors="replace") as file:
                loaded = dotenv_values(stream=file)
    return {name: value for name, value in loaded.items() if value is not None} | {**os.environ}
