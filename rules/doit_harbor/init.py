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
    "help": "also move the files that tasks have alike into one layer, shared/",
}


class Init(Command):  # type: ignore[misc]
    name = "harbor-init"
    doc_purpose = "write a dodo.py for the Harbor tasks here, or start with one task"
    doc_usage = "[--share] [FOLDER ...]"
    doc_description = "Each FOLDER becomes a dataset. Without one, they are searched for."
    cmd_options = (_SHARE,)

    def execute(self, options: dict[str, Any], arguments: list[str]) -> int:
        # `doit help` imports every command, so the work is imported only here.
        from harbor_publisher.adopt import adopt

        root = os.getcwd()
        # doit stops reading options at the first folder.
        share = options["share"] or "--share" in arguments
        folders = [argument for argument in arguments if argument != "--share"]
        try:
            self._refuse_what_doit_took(root)
            with stopping_cleanly():
                lines = adopt(root, folders, share)
        except Refused as refusal:
            print(*render(causes(refusal.problems, strict=True), root), sep="\n", file=sys.stderr)
            return 1
        print(*map(printable, lines), sep="\n")
        return 0

    def _refuse_what_doit_took(self, root: str) -> None:
        """doit keeps `-f`, `-d` and each word with a `=` for a dodo.py, and none is loaded."""
        if self.opt_vals or any("=" in word for word in sys.argv[1:]):
            message = "harbor-init takes only --share and folders, and no word with a = in it"
            cure = f"go to the folder that is to hold dodo.py: doit {self.name} {self.doc_usage}"
            raise refused("init-failed", root, message, help=cure)
