"""A variable that the user's own code reads is not ours."""

import re
import sys
from pathlib import Path

from harbor_publisher.base.names import inside

_NOT_THE_USERS = ("doit", "doit_harbor", "harbor_publisher")
_CALL = re.compile(rb"""get_var\(\s*(?:name\s*=\s*)?["'](\w+)["']""")


def variables_read(folder: str) -> set[str] | None:
    """Search for `get_var("name")`. Returns None if the user's code never uses `get_var`."""
    code = b"\n".join(re.sub(rb"#.*", b"", file.read_bytes()) for file in _files(folder))
    return {name.decode() for name in _CALL.findall(code)} if b"get_var" in code else None


def _files(folder: str) -> set[Path]:
    """List the Python files beside dodo.py, and the loaded modules that may be the user's."""
    files = set(Path(folder).glob("*.py"))
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        file = names.get("__file__")
        if isinstance(file, str) and name.partition(".")[0] not in _NOT_THE_USERS:
            is_below = inside(file, folder) and "/site-packages/" not in file
            if file.endswith(".py") and (is_below or "get_var" in names or "doit" in names):
                files.add(Path(file))
    return set(filter(Path.is_file, files))
