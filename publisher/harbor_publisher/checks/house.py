"""House rules: a repo's own commands, each run on a built task."""

import os
import shlex

from ..base.listing import look
from ..base.problems import Problem, Refused, os_errors, refused
from ..base.processes import run_tied
from ..model import keys
from ..model.entries import Content, content_of, copies, file_digest
from ..model.places import in_source
from ..model.plan import Plan

_MOST_LINES = 40


class HouseRule:
    def __init__(self, command: str, base: str) -> None:
        self._command, self._base, self._words = command, base, shlex.split(command)
        named = [os.path.join(base, part) for word in self._words for part in word.split("=")]
        files = [
            (file_digest(path), os.access(path, os.X_OK)) for path in named if os.path.isfile(path)
        ]
        self.key = keys.house_rule(command, files)
        """Changes with the command, and with each file that it names."""

    def require(self, plan: Plan, content: Content, folder: str, own: str) -> None:
        """`folder` holds `content`, and is no one else's; `own` is the task's in the source."""
        with os_errors("unreadable", folder):  # A preview may hold a `jobs/` of the user's.
            visitors = set(os.listdir(folder)) - content.keys()
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "HARBOR_TELEMETRY": "off"}
        try:
            status, log = run_tied([*self._words, folder], cwd=self._base, env=env)
        except OSError as error:
            message = f"`{self._command}` cannot be started: {error.strerror}"
            cure = (
                "name an executable file with a #! line, from dodo.py's folder, or its interpreter"
            )
            raise refused("check-failed", self._base, message, help=cure) from None
        left = {
            path: s for path, s in look(folder).items() if path.partition("/")[0] not in visitors
        }
        if content_of(copies(folder, left)) != content:
            raise refused("check-wrote", "", f"`{self._command}` changed the task's folder")
        if status:
            said = "\n".join(log.splitlines()[-_MOST_LINES:])
            for spelling in (folder, os.path.relpath(folder, self._base)):
                said = in_source(said, plan, spelling, own, self._base)
            message = f"`{self._command}` failed with status {status}"
            raise Refused(Problem("check-failed", "", message, detail=said))
