"""The command `doit harbor-init`, which needs no dodo.py."""

import os
import sys
from typing import Any

from doit.cmd_base import Command

from harbor_publisher.base.diagnostics import causes, printable, render
from harbor_publisher.base.problems import Refused, refused

from .signals import stopping_cleanly

_SHARE = {
    "name": "share",
    "long": "share",
    "type": bool,
    "default": False,
    "help": "also move files that are the same in most tasks into shared/",
}
_HELP = {
    "name": "help",
    "short": "h",
    "long": "help",
    "type": bool,
    "default": False,
    "help": "show this text",
}


class Init(Command):  # type: ignore[misc]
    name = "harbor-init"
    doc_purpose = "write a dodo.py for the Harbor tasks here, or create a first task"
    doc_usage = "[--share] [FOLDER ...]"
    doc_description = "Each FOLDER becomes a dataset. By default, harbor-init searches for them."
    cmd_options = (_SHARE, _HELP)

    def execute(self, options: dict[str, Any], arguments: list[str]) -> int:
        # `doit help` imports every command, so the work is imported only here.
        from harbor_publisher.adopt import adopt

        # doit stops reading options at the first folder.
        if options["help"] or "--help" in arguments:
            print(self.help())
            return 0
        root = os.getcwd()
        share = options["share"] or "--share" in arguments
        folders = [argument for argument in arguments if argument != "--share"]
        try:
            self._refuse_dodo_options(root)
            with stopping_cleanly():
                lines = adopt(root, folders, share)
        except Refused as refusal:
            print(*render(causes(refusal.problems, strict=True), root), sep="\n", file=sys.stderr)
            return 1
        print(*map(printable, lines), sep="\n")
        return 0

    def _refuse_dodo_options(self, root: str) -> None:
        """Refuse `-f`, `-d` and `name=value`, which doit would silently keep for a dodo.py."""
        if self.opt_vals or any("=" in word for word in sys.argv[1:]):
            message = "harbor-init takes only --share and folders, with no = in their names"
            advice = f"in the folder for dodo.py, run doit {self.name} {self.doc_usage}"
            raise refused("init-failed", root, message, help=advice)
