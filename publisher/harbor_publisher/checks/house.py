"""A house rule is a command of the repo's own, which checks each built task."""

import os
import re
import shlex

from ..base.listing import look
from ..base.problems import Problem, Refused, os_errors, refused
from ..base.processes import run_tied
from ..model import keys
from ..model.entries import Content, content_of, copies
from ..model.places import in_source
from ..model.plan import Plan
from ..options import Options
from .house_files import files_of

SOURCE_VARIABLE = "DOIT_HARBOR_SOURCE"
_MOST_LINES = 40
_HELP = (
    "fix the task as the output says. The command was given a copy in another folder, whose files"
    f" are shown by their source paths; ${SOURCE_VARIABLE} tells it where the task's source is"
)


class HouseRule:
    def __init__(self, command: str, options: Options) -> None:
        self._command, self._base, self._words = command, options.base, shlex.split(command)
        self.key = keys.house_rule(command, files_of(self._words, options))
        """It changes with the command, and with each file that the command may read."""

    def require(self, plan: Plan, content: Content, folder: str, source: str) -> None:
        """Run the rule on `folder`, a private copy that holds `content`, and refuse a failure.

        `source` is the task's folder in the source.
        """
        with os_errors("unreadable", folder):  # A preview may hold a `jobs/` of the user's.
            foreign = set(os.listdir(folder)) - content.keys()
        env = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "1",
            "HARBOR_TELEMETRY": "off",
            SOURCE_VARIABLE: os.path.relpath(source, self._base),
        }
        try:
            status, log = run_tied([*self._words, folder], cwd=self._base, env=env)
        except OSError as error:
            message = f"`{self._command}` cannot be started: {error.strerror}"
            help = (
                "name an executable file with a #! line, from dodo.py's folder, or its interpreter"
            )
            raise refused("check-failed", self._base, message, help=help) from None
        after = {path: s for path, s in look(folder).items() if path.split("/")[0] not in foreign}
        if content_of(copies(folder, after)) != content:
            raise refused("check-wrote", "", f"`{self._command}` changed the task's folder")
        if status:
            message = f"`{self._command}` failed with status {status} on a built copy of the task"
            output = self._readable(log, plan, folder, source)
            raise Refused(Problem("check-failed", "", message, help=_HELP, detail=output))

    def _readable(self, log: str, plan: Plan, folder: str, source: str) -> str:
        """Return the end of the output, with each built file named by its source."""
        output = "\n".join(log.splitlines()[-_MOST_LINES:])
        for spelling in (folder, os.path.relpath(folder, self._base)):
            # What a rule says of the folder itself, such as where it is, is untrue of the source.
            output = re.sub(re.escape(spelling) + r"(?!/[^\s:'\"])", "<built copy>", output)
            output = in_source(output, plan, spelling, source, self._base)
        return output
